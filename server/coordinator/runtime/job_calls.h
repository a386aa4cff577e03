#ifndef MUSTER_SERVER_COORDINATOR_RUNTIME_JOB_CALLS_H_
#define MUSTER_SERVER_COORDINATOR_RUNTIME_JOB_CALLS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

namespace muster {

// Counts each job's open calls and the bytes that they hold, so that a client
// that floods or never reads runs into its own job's bounds. Thread-safe.
class JobCalls {
 private:
  struct Count {
    int64_t calls = 0;
    int64_t uses = 0;
    int64_t bytes = 0;
  };

 public:
  // A call, until it is destroyed.
  class Entry {
   public:
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();
    // How many bytes the call holds now.
    void Hold(int64_t bytes);
    // The call stays open, but holds nothing and is no longer a use of its job.
    void Idle();

   private:
    friend class JobCalls;
    Entry(JobCalls& calls, std::string job, bool is_use)
        : calls_(calls), job_(std::move(job)), is_use_(is_use) {}

    void Release(Count& count) ABSL_EXCLUSIVE_LOCKS_REQUIRED(calls_.mutex_);

    JobCalls& calls_;
    const std::string job_;
    bool is_use_;
    int64_t bytes_ = 0;
  };

  // A call that only inspects a job is no use of it.
  absl::StatusOr<std::unique_ptr<Entry>> Open(const std::string& job,
                                              bool is_use);
  // The jobs that are in use, or have been since the last time.
  std::set<std::string> TakeUsed();

 private:
  absl::Mutex mutex_;
  std::map<std::string, Count> counts_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> used_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_RUNTIME_JOB_CALLS_H_
