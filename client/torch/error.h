#ifndef MUSTER_CLIENT_TORCH_ERROR_H_
#define MUSTER_CLIENT_TORCH_ERROR_H_

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "muster/muster.h"

namespace muster::adapter {

// An error from Muster, which the adapter turns into torch's DistBackendError.
struct Error {
  // The gRPC status codes that the adapter tells apart.
  static constexpr int64_t kInvalidArgument = 3;
  static constexpr int64_t kDeadlineExceeded = 4;

  // Frees `error`, which may be null.
  static std::optional<Error> Take(muster_error* error);

  [[noreturn]] void Throw() const;
  // Returns an exception to store in a future. This does not need the GIL.
  std::exception_ptr ToException() const;

  int64_t code = kInvalidArgument;
  std::string message;
  std::vector<int64_t> at_fault;
};

// Throws unless `error`, the result of a function of the C ABI, is null.
void Check(muster_error* error);

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_ERROR_H_
