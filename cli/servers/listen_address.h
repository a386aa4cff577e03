#ifndef MUSTER_CLI_SERVERS_LISTEN_ADDRESS_H_
#define MUSTER_CLI_SERVERS_LISTEN_ADDRESS_H_

#include <string>

#include "absl/status/statusor.h"
#include "core/io/net.h"
#include "server/serving/authenticator.h"

// Turns a server's flags into the addresses on which it listens.
namespace muster {

// Parses "HOST:PORT". Debian and Ubuntu resolve a host's own name to 127.0.1.1,
// where no other host could call. Such a name stands for all interfaces, if
// `authenticator` allows a server there.
absl::StatusOr<HostPort> ListenAddress(const std::string& text,
                                       const Authenticator& authenticator);

// The address of a worker's peer port, from --peer-listen and --interface,
// which may be empty. By default the port is as widely reachable as the gRPC
// port at `listen`. An interface replaces that default or a wildcard, and
// GLOO_SOCKET_IFNAME replaces a wildcard.
absl::StatusOr<HostPort> PeerListenAddress(const std::string& peer_listen,
                                           const std::string& interface,
                                           const std::string& listen,
                                           const Authenticator& authenticator);

}  // namespace muster

#endif  // MUSTER_CLI_SERVERS_LISTEN_ADDRESS_H_
