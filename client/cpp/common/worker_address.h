#ifndef MUSTER_CLIENT_CPP_COMMON_WORKER_ADDRESS_H_
#define MUSTER_CLIENT_CPP_COMMON_WORKER_ADDRESS_H_

#include <string>

#include "absl/status/statusor.h"

namespace muster {

// Parses a worker's address in any of the common spellings, and returns
// "HOST:PORT" or the path of a socket. A rank waits for a worker that has not
// started yet, so a malformed address would cause a long wait. This function
// rejects text that can never be a valid address.
absl::StatusOr<std::string> ParseWorkerAddress(absl::string_view text,
                                               bool has_tls);

// Returns whether a parsed address is "HOST:PORT" rather than a socket's path.
bool IsGrpcAddress(const std::string& address);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COMMON_WORKER_ADDRESS_H_
