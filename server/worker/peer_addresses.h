#ifndef MUSTER_SERVER_WORKER_PEER_ADDRESSES_H_
#define MUSTER_SERVER_WORKER_PEER_ADDRESSES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/io/net.h"
#include "muster/v1/rendezvous.pb.h"

namespace muster {

// Decides which addresses a worker advertises, and which address it uses to
// connect to each other worker.
//
// A worker that listens on all interfaces advertises the address from which it
// reaches the coordinator. On the coordinator's own host that may be a loopback
// address, for example because Debian resolves a host's name to 127.0.1.1. Such
// a worker advertises all addresses of its host instead. Each caller then picks
// the one that is most like the coordinator's address or one of its own.
class PeerAddresses {
 public:
  // `bound` holds the addresses on which the worker listens. May block on DNS.
  static absl::StatusOr<PeerAddresses> Find(v1::Peer bound,
                                            const HostPort& coordinator);

  // The addresses that the worker advertises to the coordinator.
  const v1::Peer& self() const { return self_; }

  // Sets the address of `peer` to the one that this worker should connect to.
  void Choose(v1::Peer& peer) const;

 private:
  // Returns a score that is higher the more likely this host can reach `ip`.
  int ReachabilityScore(const std::string& ip) const;

  v1::Peer self_;
  std::string network_id_;
  // Neither list contains loopback addresses.
  std::vector<std::string> own_ips_;
  std::vector<std::string> coordinator_ips_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_PEER_ADDRESSES_H_
