#ifndef MUSTER_CORE_RUNTIME_THREAD_CACHE_H_
#define MUSTER_CORE_RUNTIME_THREAD_CACHE_H_

#include <cstdint>
#include <deque>
#include <memory>

#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"

namespace muster {

// A thread pool for tasks that may block. Each task starts immediately, on an
// idle thread or a new one, unless `max_threads` threads are busy. A thread
// exits after a few idle seconds. Thread-safe.
class ThreadCache {
 public:
  explicit ThreadCache(int max_threads) : max_threads_(max_threads) {}
  // Waits for all tasks.
  ~ThreadCache();

  // Queues a task. Returns false and drops the task if the pool has no thread
  // and cannot start one.
  [[nodiscard]] bool Run(absl::AnyInvocable<void()> task);

  // Keeps one thread alive until Unreserve(), so that Run() cannot fail.
  // Returns false if the pool has no thread and cannot start one.
  [[nodiscard]] bool Reserve();
  void Unreserve();

 private:
  void StartThread() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Serve();

  const int max_threads_;

  absl::Mutex mutex_;
  absl::CondVar wake_;
  std::deque<absl::AnyInvocable<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
  int threads_ ABSL_GUARDED_BY(mutex_) = 0;
  int busy_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t reservations_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

// Releases memory on another thread, because freeing many pages can take
// seconds.
void DropInBackground(std::shared_ptr<void> memory);

}  // namespace muster

#endif  // MUSTER_CORE_RUNTIME_THREAD_CACHE_H_
