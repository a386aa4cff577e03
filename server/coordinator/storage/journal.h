#ifndef MUSTER_SERVER_COORDINATOR_STORAGE_JOURNAL_H_
#define MUSTER_SERVER_COORDINATOR_STORAGE_JOURNAL_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "server/coordinator/state/base/step.h"
#include "server/coordinator/storage/storage.h"
#include "server/coordinator/storage/store_backlog.h"

namespace muster {

// Runs the steps of state machines one at a time, and lets their outputs go
// only when all that they may show is durable. Steps never wait for storage:
// what they write during one commit goes into the next. With shared storage
// every output waits for a commit, if only an empty one, so that a leader who
// has been deposed shows nothing.
//
// Outputs go in order, except that those of a job's store also wait for the
// job's backlog. A heavy backlog is written a part at a time. While other jobs
// are active, it gets a third of the storage's time.
//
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
  void NoteActivity(const std::string& job, absl::Time now)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // When the storage may next do long work for `job`, or for no job if null.
  absl::Time NextTurnOf(const std::string* job) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CommitLoop();
  void Commit(bool with_heavy_part) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Tidy() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void VoidAll(const absl::Status& error) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Storage* const storage_;
  const std::function<void(const absl::Status&, Step&)> recover_;

  absl::Mutex mutex_;
  absl::CondVar more_to_commit_;
  WriteBatch batch_ ABSL_GUARDED_BY(mutex_);
  StoreBacklog backlog_ ABSL_GUARDED_BY(mutex_);
  bool commit_is_due_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t commits_started_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t commits_over_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<Held> held_ ABSL_GUARDED_BY(mutex_);
  // Whether a thread is running outputs. One at a time keeps them in order.
  bool releasing_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;

  // The job whose store was last used, or empty if a group changed since. Then
  // the time of that, and the last time that it was something else.
  std::string active_job_ ABSL_GUARDED_BY(mutex_);
  absl::Time active_time_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  absl::Time other_active_time_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  absl::Time rest_until_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  absl::Time next_tidy_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();

  std::thread committer_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_JOURNAL_H_
