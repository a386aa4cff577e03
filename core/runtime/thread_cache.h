#ifndef MUSTER_CORE_RUNTIME_THREAD_CACHE_H_
#define MUSTER_CORE_RUNTIME_THREAD_CACHE_H_

#include <cstdint>
#include <deque>
#include <memory>

#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"

namespace muster {

// Runs tasks that may block. Each gets a thread at once, an idle one or a new
// one, until there are `max_threads`; threads end after a few idle seconds.
// Thread-safe.
class ThreadCache {
 public:
  explicit ThreadCache(int max_threads) : max_threads_(max_threads) {}
  // Waits for all tasks.
  ~ThreadCache();

  // False if there is no thread and the system allows none; the task is
  // dropped.
  [[nodiscard]] bool Run(absl::AnyInvocable<void()> task);

  // Keeps one thread alive until Unreserve(), so that Run() cannot fail. False
  // if there is no thread and the system allows none.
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

// Lets go of memory on another thread. Freeing many pages can take seconds.
void DropInBackground(std::shared_ptr<void> memory);

}  // namespace muster

#endif  // MUSTER_CORE_RUNTIME_THREAD_CACHE_H_
