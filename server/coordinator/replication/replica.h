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

// One of several coordinators that share their state through etcd. While this
// replica is the leader, a Leader serves its port. At all other times a
// LeaderProxy does. Thread-safe.
class Replica {
 public:
  // Called on the replica's thread with the Leader when a term begins, and with
  // null when the term ends.
  using OnLead = std::function<void(Leader*)>;

  // `options` must outlive the replica. By the time Campaign() is called, it
  // must contain the actual ports in place of port 0.
  static absl::StatusOr<std::unique_ptr<Replica>> Listen(
      CoordinatorOptions& options, OnLead on_lead);
  // Starts to take part in elections.
  void Campaign() { thread_ = std::thread(&Replica::Run, this); }
  // If this replica is the leader, another one takes over immediately.
  ~Replica();

  // Returns the other replica that is the leader, or an error that says why
  // none is known.
  absl::StatusOr<wire::v1::Leader> leader() const;

  void Measure(Metrics& metrics) const;

 private:
  Replica(const CoordinatorOptions& options, OnLead on_lead)
      : options_(options),
        on_lead_(std::move(on_lead)),
        compactor_(*options.etcd) {}

  void Run();
  // These two return only errors that are fatal for the replica.
  absl::Status TakeTurn(Election& election);
  absl::Status Lead(Term& term);

  void CheckTerm(Term& term) const;
  void Follow(const absl::StatusOr<wire::v1::Leader>& leader);
  // Returns the leader's address, or an error if the leader has different token
  // or TLS settings. This replica counts as ready even then. Otherwise a
  // rolling update of the token would stop before it reached the leader.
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
