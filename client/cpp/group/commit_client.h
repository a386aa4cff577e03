#ifndef MUSTER_CLIENT_CPP_GROUP_COMMIT_CLIENT_H_
#define MUSTER_CLIENT_CPP_GROUP_COMMIT_CLIENT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "client/cpp/group/join_state.h"

namespace muster {

class CoordinatorClient;

// A rank's vote on a step.
struct Vote {
  int64_t step = 0;
  bool success = false;
  // The number of collectives that the rank has submitted, by group name.
  std::map<std::string, int64_t> submitted;
};

// Sends a rank's votes and its queries about newcomers to the coordinator.
// These calls bypass the worker, so a rank whose worker has died still learns
// the decision. Thread-safe.
class CommitClient {
 public:
  explicit CommitClient(const JoinState& join_state)
      : join_state_(join_state) {}

  absl::StatusOr<Decision> Commit(const Vote& vote,
                                  absl::Duration group_timeout);
  // Tells the coordinator which collectives the rank is waiting for before it
  // votes. A collective that another rank has not submitted then fails
  // immediately. If the coordinator is unreachable, that collective fails at
  // its timeout instead.
  void ReportPending(const Vote& vote);
  absl::StatusOr<int> CountNewcomers();

  // Returns whether a step may have been committed without this rank learning
  // of it.
  bool in_doubt() const;

 private:
  absl::StatusOr<std::shared_ptr<CoordinatorClient>> Connect();
  v1::CommitRequest MakeRequest(const Vote& vote) const;

  const JoinState& join_state_;
  mutable absl::Mutex mutex_;
  std::shared_ptr<CoordinatorClient> client_ ABSL_GUARDED_BY(mutex_);
  // The latest step that was refused, and how often.
  int64_t refused_step_ ABSL_GUARDED_BY(mutex_) = -1;
  int64_t refusals_ ABSL_GUARDED_BY(mutex_) = 0;
  bool in_doubt_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_GROUP_COMMIT_CLIENT_H_
