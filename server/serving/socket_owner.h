#ifndef MUSTER_SERVER_SERVING_SOCKET_OWNER_H_
#define MUSTER_SERVER_SERVING_SOCKET_OWNER_H_

#include <sys/types.h>

#include "absl/status/statusor.h"
#include "core/io/net.h"

namespace muster {

// Asks the kernel which user owns the client's end of a TCP connection within
// this host. Both addresses must be numeric. Fails if the client is elsewhere
// or has closed its socket. Takes a few microseconds, and is thread-safe.
absl::StatusOr<uid_t> OwnerOfTcpClient(const HostPort& client,
                                       const HostPort& server);

}  // namespace muster

#endif  // MUSTER_SERVER_SERVING_SOCKET_OWNER_H_
