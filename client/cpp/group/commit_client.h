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

// What a rank says of a step.
struct Vote {
  int64_t step = 0;
  bool success = false;
  // How many collectives it has submitted, by the name of the group.
  std::map<std::string, int64_t> submitted;
};

// A rank's calls of the coordinator about its generation. They do not go
// through its worker, so that a rank whose worker has died still learns what
// was decided. Thread-safe.
class CommitClient {
 public:
  explicit CommitClient(const JoinState& join_state)
      : join_state_(join_state) {}

  absl::StatusOr<Decision> Commit(const Vote& vote,
                                  absl::Duration group_timeout);
  // Tells the coordinator which collectives the rank waits for before it votes,
  // so that one that is missing elsewhere fails at once. If the coordinator is
  // out of reach, the collective's timeout finds that.
  void ReportPending(const Vote& vote);
  absl::StatusOr<int> CountNewcomers();

  // Whether a step may have counted without its knowledge.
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
