#ifndef MUSTER_SERVER_COORDINATOR_JOURNAL_H_
#define MUSTER_SERVER_COORDINATOR_JOURNAL_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "core/coordination/step.h"
#include "server/coordinator/storage.h"

namespace muster {

// Runs the steps of state machines one at a time, and lets their outputs go, in
// order, only when all that was written before them is durable. Steps never
// wait for storage: what they write during one commit goes into the next.
// With shared storage every output waits for a commit, if only an empty one, so
// that a leader who has been deposed shows nothing.
// Thread-safe.
class Journal {
 public:
  // Without `storage`, outputs go at once. After a failed commit, the outputs
  // that were held back get the error as UNAVAILABLE, and `recover` runs as a
  // step. It must replace the machines by ones loaded from storage.
  Journal(Storage* storage,
          std::function<void(const absl::Status&, Step&)> recover);
  // Commits what is left.
  ~Journal();

  // Outputs run outside the lock, maybe on this thread, and may call this.
  void Apply(absl::FunctionRef<void(Step&)> step_function);

 private:
  struct Held {
    // It goes when this many commits are over.
    uint64_t commits;
    absl::Status durable;
    Step::Output output;
  };

  void Hold(Step step) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Release() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CommitLoop();

  Storage* const storage_;
  const std::function<void(const absl::Status&, Step&)> recover_;

  absl::Mutex mutex_;
  absl::CondVar more_to_commit_;
  WriteBatch batch_ ABSL_GUARDED_BY(mutex_);
  bool commit_is_due_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t commits_started_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t commits_over_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<Held> held_ ABSL_GUARDED_BY(mutex_);
  // Whether a thread is running outputs. One at a time keeps them in order.
  bool releasing_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread committer_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_JOURNAL_H_
