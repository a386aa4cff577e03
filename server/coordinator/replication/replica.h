#ifndef MUSTER_SERVER_COORDINATOR_REPLICATION_REPLICA_H_
#define MUSTER_SERVER_COORDINATOR_REPLICATION_REPLICA_H_

#include <functional>
#include <memory>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "server/coordinator/options.h"
#include "server/coordinator/replication/election.h"
#include "server/coordinator/replication/leader_proxy.h"
#include "server/coordinator/services/leader.h"
#include "server/coordinator/storage/etcd/compactor.h"

namespace muster {

// One of several coordinators on one etcd. Its port is a LeaderProxy's, and for
// the length of each term that it wins a Leader's. Thread-safe.
class Replica {
 public:
  // Called on the replica's thread as a term begins, and with null as it ends.
  using OnLead = std::function<void(Leader*)>;

  // `options` must outlive it, and have no port 0 by Stand().
  static absl::StatusOr<std::unique_ptr<Replica>> Listen(
      CoordinatorOptions& options, OnLead on_lead);
  // Starts to take part in elections.
  void Stand() { thread_ = std::thread(&Replica::Run, this); }
  // If it leads, another takes over at once.
  ~Replica();

  // The other replica that leads, or why it knows of none.
  absl::StatusOr<wire::v1::Leader> leader() const;

  void Measure(Metrics& metrics) const;

 private:
  Replica(const CoordinatorOptions& options, OnLead on_lead)
      : options_(options),
        on_lead_(std::move(on_lead)),
        compactor_(*options.etcd) {}

  void Run();
  // These fail only if the replica cannot go on.
  absl::Status TakeTurn(Election& election);
  absl::Status Lead(Term& term);

  void Tend(Term& term) const;
  void Follow(const absl::StatusOr<wire::v1::Leader>& leader);
  // Its address, unless it is set up otherwise. This replica counts as ready
  // even then, or a rolling change of the token would never reach the leader.
  absl::StatusOr<std::string> RouteTo(const wire::v1::Leader& leader) const;
  wire::v1::Leader Describe() const;

  const CoordinatorOptions& options_;
  const OnLead on_lead_;
  Compactor compactor_;
  std::unique_ptr<LeaderProxy> leader_proxy_;
  // When etcd last answered.
  absl::Time last_answer_;
  absl::Time next_complaint_;

  mutable absl::Mutex mutex_;
  absl::StatusOr<wire::v1::Leader> leader_ ABSL_GUARDED_BY(mutex_) =
      absl::UnavailableError("this replica is looking for the leader");
  absl::Notification stopping_;
  std::thread thread_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_REPLICATION_REPLICA_H_
