#ifndef MUSTER_CLIENT_CPP_VOTER_H_
#define MUSTER_CLIENT_CPP_VOTER_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "client/cpp/enrolment.h"

namespace muster {

class CoordinatorClient;

// A rank's calls of the coordinator about its generation. They do not go
// through its worker, so that a rank whose worker has died still learns what
// was decided. Thread-safe.
class Voter {
 public:
  explicit Voter(const Enrolment& enrolment) : enrolment_(enrolment) {}

  absl::StatusOr<Decision> Commit(int64_t step, bool success,
                                  absl::Duration group_timeout);
  absl::StatusOr<int> CountNewcomers();

  // Whether a step may have counted without its knowledge.
  bool in_doubt() const;

 private:
  absl::StatusOr<std::shared_ptr<CoordinatorClient>> Connect();

  const Enrolment& enrolment_;
  mutable absl::Mutex mutex_;
  std::shared_ptr<CoordinatorClient> client_ ABSL_GUARDED_BY(mutex_);
  // The latest step that was refused, and how often.
  int64_t refused_step_ ABSL_GUARDED_BY(mutex_) = -1;
  int64_t refusals_ ABSL_GUARDED_BY(mutex_) = 0;
  bool in_doubt_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_VOTER_H_
