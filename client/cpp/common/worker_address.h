#ifndef MUSTER_CLIENT_CPP_COMMON_WORKER_ADDRESS_H_
#define MUSTER_CLIENT_CPP_COMMON_WORKER_ADDRESS_H_

#include <string>

#include "absl/status/statusor.h"
#include "core/io/fd.h"

namespace muster {

// Parses a worker's address in any of the common spellings, and returns
// "HOST:PORT" or the path of a socket. A rank waits for a worker that has not
// started yet, so a malformed address would cause a long wait. This function
// rejects text that can never be a valid address.
absl::StatusOr<std::string> ParseWorkerAddress(absl::string_view text,
                                               bool has_tls);

// Returns whether a parsed address is "HOST:PORT" rather than a socket's path.
bool IsGrpcAddress(const std::string& address);

// File permissions do not protect an abstract socket name, so any user can take
// the name while the worker is down. Fails if that has happened to `socket`,
// which is connected to `path`.
absl::Status CheckSocketOwner(const std::string& path, const Fd& socket);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COMMON_WORKER_ADDRESS_H_
