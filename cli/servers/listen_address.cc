#include "cli/servers/listen_address.h"

#include <algorithm>
#include <functional>
#include <set>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/base/process.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/io/interfaces.h"

namespace muster {
namespace {

bool IsLoopbackOnly(const HostPort& name) {
  const absl::StatusOr<std::vector<Address>> addresses = Address::Resolve(name);
  return addresses.ok() && std::all_of(addresses->begin(), addresses->end(),
                                       std::mem_fn(&Address::IsLoopback));
}

// Whether `host` is this host's name, with or without a domain.
bool IsOwnName(const std::string& host) {
  const std::string own = HostName();
  const std::string first_label = host.substr(0, host.find('.'));
  return !absl::EqualsIgnoreCase(first_label, "localhost") &&
         absl::EqualsIgnoreCase(first_label, own.substr(0, own.find('.')));
}

// `source` is the flag or the variable that names the interface.
absl::StatusOr<std::string> IpOfInterface(const std::string& interface,
                                          absl::string_view source) {
  MUSTER_ASSIGN_OR_RETURN(const std::vector<InterfaceAddress> addresses,
                          InterfaceAddresses());
  std::set<std::string> others;
  for (const InterfaceAddress& each : addresses) {
    if (each.interface == interface) return each.ip;
    others.insert(each.interface);
  }
  return Invalid(source, " names ", Quoted(interface),
                 ", but no such interface is up and has an address; this host "
                 "has ",
                 Printable(absl::StrJoin(others, ", ")));
}

}  // namespace

absl::StatusOr<HostPort> ListenAddress(const std::string& text,
                                       const Authenticator& authenticator) {
  MUSTER_ASSIGN_OR_RETURN(const HostPort address, HostPort::Parse(text));
  const HostPort everywhere = {"0.0.0.0", address.port};
  return IsOwnName(address.host) && IsLoopbackOnly(address) &&
                 authenticator.MayListenOn(everywhere).ok()
             ? everywhere
             : address;
}

absl::StatusOr<HostPort> PeerListenAddress(const std::string& peer_listen,
                                           const std::string& interface,
                                           const std::string& listen,
                                           const Authenticator& authenticator) {
  MUSTER_ASSIGN_OR_RETURN(
      HostPort address,
      ListenAddress(peer_listen.empty() ? listen : peer_listen, authenticator));
  if (peer_listen.empty())
    address = {IsLoopbackOnly(address) ? "127.0.0.1" : address.host, 0};
  const absl::StatusOr<Address> numeric =
      Address::ParseNumeric(address.ToString());
  const bool is_wildcard = numeric.ok() && numeric->IsWildcard();

  // The variable may hold a list. A worker uses only the first name.
  const std::string of_gloo = GetEnv("GLOO_SOCKET_IFNAME");
  if (!interface.empty()) {
    if (!peer_listen.empty() && !is_wildcard)
      return Invalid(
          "--interface and --peer-listen both name an address; to choose only "
          "the port, give --peer-listen 0.0.0.0:PORT");
    MUSTER_ASSIGN_OR_RETURN(address.host,
                            IpOfInterface(interface, "--interface"));
  } else if (is_wildcard && !of_gloo.empty()) {
    MUSTER_ASSIGN_OR_RETURN(address.host,
                            IpOfInterface(of_gloo.substr(0, of_gloo.find(',')),
                                          "GLOO_SOCKET_IFNAME"));
  }
  return address;
}

}  // namespace muster
