#include "core/runtime/thread_cache.h"

#include <atomic>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>

#include "core/base/log.h"
#include "core/runtime/thread_limit.h"

namespace muster {
namespace {

constexpr absl::Duration kIdleLife = absl::Seconds(3);

void WarnOfThreadLimit() {
  static std::atomic<bool> warned = false;
  if (!warned.exchange(true))
    Log(LogLevel::kWarning, ThreadLimitError().message());
}

}  // namespace

ThreadCache::~ThreadCache() {
  absl::MutexLock lock(&mutex_);
  stopping_ = true;
  wake_.SignalAll();
  mutex_.Await(absl::Condition(
      +[](int* threads) { return *threads == 0; }, &threads_));
}

bool ThreadCache::Run(absl::AnyInvocable<void()> task) {
  absl::MutexLock lock(&mutex_);
  tasks_.push_back(std::move(task));
  wake_.Signal();
  if (std::ssize(tasks_) <= threads_ - busy_ || threads_ == max_threads_)
    return true;
  StartThread();
  // If no new thread could start, the task waits for an existing thread.
  if (threads_ == 0) tasks_.pop_back();
  return threads_ > 0;
}

bool ThreadCache::Reserve() {
  absl::MutexLock lock(&mutex_);
  if (threads_ == 0) StartThread();
  if (threads_ > 0) ++reservations_;
  return threads_ > 0;
}

void ThreadCache::Unreserve() {
  absl::MutexLock lock(&mutex_);
  --reservations_;
}

void ThreadCache::StartThread() {
  try {
    std::thread(&ThreadCache::Serve, this).detach();
    ++threads_;
  } catch (const std::system_error&) {
    WarnOfThreadLimit();
  }
}

void ThreadCache::Serve() {
  absl::MutexLock lock(&mutex_);
  for (bool idle = false; !tasks_.empty() || !(idle || stopping_);) {
    if (tasks_.empty()) {
      idle = wake_.WaitWithTimeout(&mutex_, kIdleLife) &&
             (threads_ > 1 || reservations_ == 0);
      continue;
    }
    absl::AnyInvocable<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    ++busy_;
    mutex_.Unlock();
    task();
    task = nullptr;
    mutex_.Lock();
    --busy_;
    idle = false;
  }
  --threads_;
}

void DropInBackground(std::shared_ptr<void> memory) {
  static auto* const thread = new ThreadCache(1);
  std::ignore = thread->Run([memory = std::move(memory)] {});
}

}  // namespace muster
