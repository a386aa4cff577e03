#include "server/worker/peer_addresses.h"

#include <algorithm>
#include <utility>

#include "core/base/status.h"
#include "core/io/interfaces.h"
#include "core/transport/handshake.h"

namespace muster {
namespace {

// Returns the addresses at which a port can be reached, with the most likely
// one first. If there are several, the last one is a loopback address.
absl::StatusOr<std::vector<std::string>> AddressesOfPort(
    const std::string& listen, const HostPort& coordinator,
    const std::vector<InterfaceAddress>& interfaces) {
  MUSTER_ASSIGN_OR_RETURN(const Address bound, Address::ParseNumeric(listen));
  if (!bound.IsWildcard()) return std::vector{listen};
  MUSTER_ASSIGN_OR_RETURN(const Address source, bound.SeenFrom(coordinator));
  std::vector<std::string> addresses;
  for (const InterfaceAddress& each : interfaces) {
    // A socket on [::] also accepts IPv4, but an IPv4 socket does not accept
    // IPv6.
    if (source.IsLoopback() && !each.is_loopback &&
        (bound.IsIpv6() || !each.is_ipv6) &&
        std::ssize(addresses) < kMaxPeerAddresses - 1)
      addresses.push_back(
          HostPort{each.ip, bound.ToHostPort().port}.ToString());
  }
  addresses.push_back(source.ToHostPort().ToString());
  return addresses;
}

}  // namespace

absl::StatusOr<PeerAddresses> PeerAddresses::Find(v1::Peer bound,
                                                  const HostPort& coordinator) {
  // A sandbox may hide the interfaces. In that case, only the address on the
  // route to the coordinator is used.
  const std::vector<InterfaceAddress> interfaces =
      InterfaceAddresses().value_or(std::vector<InterfaceAddress>());
  MUSTER_ASSIGN_OR_RETURN(
      const std::vector<std::string> addresses,
      AddressesOfPort(bound.address(), coordinator, interfaces));

  PeerAddresses result;
  result.network_id_ = NetworkId();
  bound.set_address(addresses.front());
  if (addresses.size() > 1) {
    bound.mutable_addresses()->Assign(addresses.begin(), addresses.end());
    bound.set_network_id(result.network_id_);
  }
  if (const auto grpc =
          AddressesOfPort(bound.grpc_address(), coordinator, interfaces);
      grpc.ok())
    bound.set_grpc_address(grpc->front());
  result.self_ = std::move(bound);

  for (const InterfaceAddress& each : interfaces) {
    if (!each.is_loopback) result.own_ips_.push_back(each.ip);
  }
  for (const Address& each :
       Address::Resolve(coordinator).value_or(std::vector<Address>())) {
    if (!each.IsLoopback() && !each.IsWildcard())
      result.coordinator_ips_.push_back(each.ToHostPort().host);
  }
  return result;
}

void PeerAddresses::Choose(v1::Peer& peer) const {
  if (peer.addresses().empty()) return;
  // The last address is the loopback address.
  std::string choice = *peer.addresses().rbegin();
  if (network_id_.empty() || peer.network_id() != network_id_) {
    int best = -1;
    for (int i = 0; i + 1 < peer.addresses_size(); ++i) {
      const int likeness = ReachabilityScore(
          HostPort::Parse(peer.addresses(i)).value_or(HostPort()).host);
      if (likeness > best) choice = peer.addresses(i);
      best = std::max(best, likeness);
    }
  }
  peer.set_address(std::move(choice));
}

int PeerAddresses::ReachabilityScore(const std::string& ip) const {
  // Two hosts can have the same address, such as that of Docker's bridge. A
  // connection to such an address would never leave this host.
  if (std::find(own_ips_.begin(), own_ips_.end(), ip) != own_ips_.end())
    return 0;
  int bits = 0;
  for (const auto* known : {&coordinator_ips_, &own_ips_}) {
    for (const std::string& each : *known)
      bits = std::max(bits, CommonPrefixBits(ip, each));
  }
  return 1 + bits;
}

}  // namespace muster
