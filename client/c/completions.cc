// Completion queues.

#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "client/c/boundary.h"
#include "client/cpp/common/fork_guard.h"
#include "core/base/clock.h"

namespace muster {

// The queue behind muster_completions. Thread-safe. In a forked child it stays
// empty, because a thread of the parent may have held its lock.
class TagQueue {
 public:
  void Put(int64_t tag) {
    if (fork_guard_.in_child()) return;
    absl::MutexLock lock(&mutex_);
    tags_.push_back(tag);
  }

  // Makes one waiting thread poll `work` briefly, as Work::Wait() does. A small
  // work is then reported without the group's own thread having to wake.
  void Expect(Work work) {
    if (fork_guard_.in_child()) return;
    absl::MutexLock lock(&mutex_);
    expected_ = std::move(work);
  }

  std::optional<int64_t> Take(absl::Duration timeout) {
    if (fork_guard_.in_child()) return std::nullopt;
    const absl::Time deadline = Now() + timeout;
    absl::MutexLock lock(&mutex_);
    while (tags_.empty()) {
      if (!mutex_.AwaitWithTimeout(absl::Condition(this, &TagQueue::HasNews),
                                   deadline - Now()))
        return std::nullopt;
      PollExpected(std::min(deadline, Now() + kPollTime));
    }
    const int64_t tag = tags_.front();
    tags_.pop_front();
    return tag;
  }

 private:
  static constexpr absl::Duration kPollTime = absl::Microseconds(500);
  // How long the tag of another work may go unnoticed while a thread polls.
  static constexpr absl::Duration kPollSlice = absl::Microseconds(100);

  bool HasNews() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return !tags_.empty() || expected_.has_value();
  }

  void PollExpected(absl::Time until) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const std::optional<Work> work = std::exchange(expected_, std::nullopt);
    while (work.has_value() && !work->IsCompleted() && tags_.empty() &&
           Now() < until) {
      mutex_.Unlock();
      work->Wait(kPollSlice).IgnoreError();
      mutex_.Lock();
    }
  }

  const ForkGuard fork_guard_;
  absl::Mutex mutex_;
  std::deque<int64_t> tags_ ABSL_GUARDED_BY(mutex_);
  std::optional<Work> expected_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

// NOLINTNEXTLINE(readability-identifier-naming)
struct muster_completions {
  // Pending works refer to it weakly, since they may outlive this handle.
  std::shared_ptr<muster::TagQueue> tags =
      muster::ForkGuard::Share(std::make_unique<muster::TagQueue>());
};

muster_error* muster_completions_create(muster_completions** queue) {
  return muster::Attempt([&] {
    *queue = new muster_completions;
    return absl::OkStatus();
  });
}

void muster_completions_add(muster_completions* queue, const muster_work* work,
                            int64_t tag) {
  // In a forked child, this wait fails a work that was inherited from the
  // parent. That work would otherwise never end.
  if (work != nullptr) work->work.Wait(absl::ZeroDuration()).IgnoreError();
  if (work == nullptr || work->work.IsCompleted()) {
    queue->tags->Put(tag);
    return;
  }
  work->work.GetFuture().OnReady(
      [tags = std::weak_ptr(queue->tags), tag](const auto& /*result*/) {
        if (const auto alive = tags.lock()) alive->Put(tag);
      });
  queue->tags->Expect(work->work);
}

int64_t muster_completions_next(muster_completions* queue, int64_t timeout,
                                int64_t* tag) {
  const std::optional<int64_t> next =
      queue->tags->Take(muster::WaitLimit(timeout));
  if (!next.has_value()) return 0;
  *tag = *next;
  return 1;
}

void muster_completions_free(muster_completions* queue) { delete queue; }
