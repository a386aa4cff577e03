#include "core/runtime/compute_pool.h"

#include "core/runtime/waiting.h"

namespace muster {

ComputePool::ComputePool(int cores) : shares_(cores) {
  for (int self = 1; self < cores; ++self)
    helpers_.emplace_back(&ComputePool::Help, this, self);
}

ComputePool::~ComputePool() {
  stopping_ = true;
  epoch_ += 2;
  FutexWakeAll(epoch_);
  for (std::thread& helper : helpers_) helper.join();
}

void ComputePool::ParallelFor(int64_t count, bool may_wait,
                              absl::FunctionRef<void(int64_t)> body) {
  if (count > 1 && may_wait) {
    turn_.Lock();
  } else if (count <= 1 || !turn_.TryLock()) {
    for (int64_t i = 0; i < count; ++i) body(i);
    return;
  }
  const int64_t threads = std::ssize(shares_);
  for (int64_t i = 0; i < threads; ++i) {
    shares_[i].next.store(count * i / threads, std::memory_order_relaxed);
    shares_[i].end = count * (i + 1) / threads;
  }
  body_ = &body;
  ++epoch_;
  if (sleeping_ > 0) FutexWakeAll(epoch_);
  Drain(0);
  ++epoch_;
  while (helping_ > 0) std::this_thread::yield();
  turn_.Unlock();
}

void ComputePool::Drain(int self) {
  for (size_t i = 0; i < shares_.size(); ++i) {
    Share& share = shares_[(self + i) % shares_.size()];
    for (int64_t item; (item = share.next.fetch_add(
                            1, std::memory_order_relaxed)) < share.end;)
      (*body_)(item);
  }
}

void ComputePool::Help(int self) {
  Spinner spinner;
  for (uint32_t seen = 0; !stopping_;) {
    if (const uint32_t epoch = epoch_; epoch != seen) {
      seen = epoch;
      // ParallelFor() closes the loop and then reads `helping_`. So either it
      // waits for this thread, or this thread sees that the loop is closed.
      ++helping_;
      if (epoch % 2 == 1 && epoch_ == epoch) Drain(self);
      --helping_;
      spinner.Reset();
    } else if (!spinner.Spin()) {
      ++sleeping_;
      FutexWait(epoch_, seen, absl::InfiniteFuture());
      --sleeping_;
    }
  }
}

}  // namespace muster
