#ifndef MUSTER_SERVER_COORDINATOR_SERVICES_LEADER_H_
#define MUSTER_SERVER_COORDINATOR_SERVICES_LEADER_H_

#include <memory>
#include <vector>

#include "server/coordinator/runtime/machines.h"
#include "server/coordinator/runtime/stall_detector.h"
#include "server/serving/rpc_server.h"

namespace muster {

// Holds a coordinator's state and the gRPC services that use it. A replica
// creates a new Leader for each of its terms, so a takeover works like a
// restart.
class Leader {
 public:
  // If `storage` is null, the state is kept only in memory.
  static absl::StatusOr<std::unique_ptr<Leader>> Load(
      std::unique_ptr<Storage> storage, const Policy& policy);
  ~Leader() { Stop(); }

  // Starts serving, and returns the address with the actual port in place of
  // port 0. `authenticator` must outlive this object.
  absl::StatusOr<HostPort> Serve(const HostPort& address,
                                 const Authenticator& authenticator,
                                 std::vector<NamedService> more_services);

  // Fails the waiting calls with UNAVAILABLE.
  void Stop();

  Machines& machines() { return *machines_; }
  StallDetector& stall_detector() { return stall_detector_; }

 private:
  Leader(std::unique_ptr<Machines> machines, const Policy& policy)
      : machines_(std::move(machines)),
        stall_detector_(*machines_, policy.stall_time) {}

  const std::unique_ptr<Machines> machines_;
  StallDetector stall_detector_;
  std::unique_ptr<RpcServer> server_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_SERVICES_LEADER_H_
