#ifndef MUSTER_CLI_SERVERS_LISTEN_ADDRESS_H_
#define MUSTER_CLI_SERVERS_LISTEN_ADDRESS_H_

#include <string>

#include "absl/status/statusor.h"
#include "core/io/net.h"
#include "server/serving/authenticator.h"

// Turns a server's flags into the addresses on which it listens.
namespace muster {

// Parses "HOST:PORT". Debian and Ubuntu resolve a host's own name to 127.0.1.1,
// which other hosts cannot reach. For such a name, the result is the address
// for all interfaces, provided that `authenticator` allows the server to listen
// there.
absl::StatusOr<HostPort> ListenAddress(const std::string& text,
                                       const Authenticator& authenticator);

// Returns the address of a worker's peer port, given the values of
// --peer-listen and --interface, which may be empty. By default, the peer port
// is reachable from the same hosts as the gRPC port at `listen`. The address of
// `interface` replaces that default or a wildcard address. Without `interface`,
// GLOO_SOCKET_IFNAME replaces a wildcard address.
absl::StatusOr<HostPort> PeerListenAddress(const std::string& peer_listen,
                                           const std::string& interface,
                                           const std::string& listen,
                                           const Authenticator& authenticator);

}  // namespace muster

#endif  // MUSTER_CLI_SERVERS_LISTEN_ADDRESS_H_
