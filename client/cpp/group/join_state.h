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

// How much longer than a timeout a worker may take to answer, before it counts
// as frozen.
inline constexpr absl::Duration kWorkerGrace = absl::Seconds(2);

// `name`, or a digest of it if it is too long for a group.
std::string FitSubgroupName(const std::string& name);

// A rank's request to join, with the environment's defaults filled in, and once
// it is admitted its seat.
struct JoinState {
  static absl::StatusOr<JoinState> Make(const std::string& group,
                                        const JoinOptions& options);

  // That of the same rank for the next generation.
  absl::StatusOr<JoinState> Next(const ReformOptions& options,
                                 absl::Duration group_timeout) const;

  // That of the same rank for a subgroup, whose `ranks` include this one. The
  // options must have a name and a timeout.
  absl::StatusOr<JoinState> ForSubgroup(const std::vector<int>& ranks,
                                        const SubgroupOptions& options) const;

  // Whether `worker` is HOST:PORT, not the path of a socket.
  bool over_grpc() const;

  // Calls `wait` with near deadlines until it returns true, or `until` has
  // passed, and returns which. Fails if the caller cancels.
  absl::StatusOr<bool> Await(absl::Time until,
                             absl::FunctionRef<bool(absl::Time)> wait) const;

  // Repeats `reach` while that finds no worker, until the deadline, and says
  // what it waits for.
  absl::Status AwaitWorker(
      absl::FunctionRef<absl::Status(absl::Time)> reach) const;

  std::string worker;
  std::string token;
  v1::JoinGroupRequest request;
  absl::Duration join_timeout;
  absl::Time deadline;
  std::function<bool()> cancelled;
  v1::Seat seat;
  // Not yet checked: a rank on the socket may never need them.
  TlsFiles tls;
  // Null unless the rank was given no worker. It keeps them running, until
  // the membership takes it over.
  std::shared_ptr<PrivateServers> private_servers;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_GROUP_JOIN_STATE_H_
