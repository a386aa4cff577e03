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

// Runs the steps of state machines one at a time, and commits their writes. It
// holds back each step's outputs until everything that they could reveal is
// durable.
//
// Steps never wait for storage: writes that are made during one commit become
// part of the next. With shared storage, every output waits for a commit, even
// an empty one, so that a deposed leader cannot answer.
//
// Outputs run in order, except that the outputs of a job's store also wait for
// that job's backlog. A heavy backlog is written one part at a time. While
// other jobs are active, it gets a third of the storage's time.
//
// Thread-safe.
class Journal {
 public:
  // If `storage` is null, outputs run immediately. After a failed commit, the
  // outputs that were held back get the error as UNAVAILABLE, and `recover`
  // runs as a step. It must reload the machines from storage.
  Journal(Storage* storage,
          std::function<void(const absl::Status&, Step&)> recover);
  // Commits what is left.
  ~Journal();

  // Runs one step. Outputs run outside the lock, possibly on this thread, and
  // may call Apply() themselves.
  void Apply(absl::FunctionRef<void(Step&)> step_function);

 private:
  struct Held {
    // The output runs once this many commits have finished.
    uint64_t commits;
    absl::Status durable;
    Step::Output output;
  };

  void Hold(Step step) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Release() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteActivity(const std::string& job, absl::Time now)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns when the storage may next do slow work for `job`. If `job` is null,
  // the work belongs to no job.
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

  // `active_job_` is the job whose store was used last, or empty if a group has
  // changed since. `active_time_` is the time of that activity, and
  // `other_active_time_` is the time of the last activity by anything else.
  std::string active_job_ ABSL_GUARDED_BY(mutex_);
  absl::Time active_time_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  absl::Time other_active_time_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  absl::Time rest_until_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  absl::Time next_tidy_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();

  std::thread committer_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_JOURNAL_H_
