#ifndef MUSTER_CLIENT_CPP_GROUP_JOIN_STATE_H_
#define MUSTER_CLIENT_CPP_GROUP_JOIN_STATE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "muster/group.h"
#include "muster/v1/rendezvous.pb.h"

namespace muster {

class PrivateServers;

// How much longer than a timeout a worker may take to answer, before it is
// considered frozen.
inline constexpr absl::Duration kWorkerGrace = absl::Seconds(2);

// Returns `name`, or a name built from its hash if it is too long for a group.
std::string FitSubgroupName(const std::string& name);

// Everything that a rank needs to join a group: its request, with defaults
// filled in from the environment, and its seat once it has been admitted.
struct JoinState {
  static absl::StatusOr<JoinState> Make(const std::string& group,
                                        const JoinOptions& options);

  // Returns the state with which this rank joins the next generation.
  absl::StatusOr<JoinState> Next(const ReformOptions& options,
                                 absl::Duration group_timeout) const;

  // Returns the state with which this rank joins a subgroup. `ranks` must
  // include this rank, and the options must have a name and a timeout.
  absl::StatusOr<JoinState> ForSubgroup(const std::vector<int>& ranks,
                                        const SubgroupOptions& options) const;

  // Whether `worker` is HOST:PORT, not the path of a socket.
  bool over_grpc() const;

  // Calls `wait` repeatedly with short deadlines. Returns true as soon as
  // `wait` does, or false once `until` has passed. Fails if the caller cancels.
  absl::StatusOr<bool> Await(absl::Time until,
                             absl::FunctionRef<bool(absl::Time)> wait) const;

  // Calls `reach` repeatedly until it finds a worker or the deadline passes.
  // Logs a warning if the wait is long.
  absl::Status AwaitWorker(
      absl::FunctionRef<absl::Status(absl::Time)> reach) const;

  std::string worker;
  std::string token;
  v1::JoinGroupRequest request;
  absl::Duration join_timeout;
  absl::Time deadline;
  std::function<bool()> cancelled;
  v1::Seat seat;
  // These files have not been checked yet, because a shared-memory rank may
  // never need them.
  TlsFiles tls;
  // Null unless the rank was given no worker. Keeps the private servers running
  // until the membership takes over this pointer.
  std::shared_ptr<PrivateServers> private_servers;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_GROUP_JOIN_STATE_H_
