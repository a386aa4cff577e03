#ifndef MUSTER_CLIENT_CPP_COMMON_WORKER_ADDRESS_H_
#define MUSTER_CLIENT_CPP_COMMON_WORKER_ADDRESS_H_

#include <string>

#include "absl/status/statusor.h"

namespace muster {

// Reads a worker's address as people write it, and returns "HOST:PORT" or the
// path of a socket. A rank waits for a worker that is not there yet, so this
// refuses what could never become one.
absl::StatusOr<std::string> ParseWorkerAddress(absl::string_view text,
                                               bool has_tls);

// Whether such an address is "HOST:PORT".
bool IsGrpcAddress(const std::string& address);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COMMON_WORKER_ADDRESS_H_
