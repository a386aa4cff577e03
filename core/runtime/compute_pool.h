#ifndef MUSTER_CORE_RUNTIME_COMPUTE_POOL_H_
#define MUSTER_CORE_RUNTIME_COMPUTE_POOL_H_

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"

namespace muster {

// Runs a loop in parallel on a fixed number of threads, one of which is the
// calling thread. Thread-safe.
class ComputePool {
 public:
  explicit ComputePool(int cores);
  ~ComputePool();

  // Calls `body` for each index from 0 to `count` - 1. Each thread starts with
  // the same part of the range every time, because that data may still be in
  // its cache, and then helps the other threads.
  //
  // If the pool is busy, the call waits for it if `may_wait` is set, and
  // otherwise runs the whole loop on the calling thread. `body` must not block
  // or throw.
  void ParallelFor(int64_t count, bool may_wait,
                   absl::FunctionRef<void(int64_t)> body);

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void Help(int self);
  void Drain(int self);

  absl::Mutex turn_;
  std::vector<Share> shares_;
  const absl::FunctionRef<void(int64_t)>* body_ = nullptr;
  // Odd while helper threads may join the current loop.
  std::atomic<uint32_t> epoch_ = 0;
  std::atomic<int> helping_ = 0;
  std::atomic<int> sleeping_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace muster

#endif  // MUSTER_CORE_RUNTIME_COMPUTE_POOL_H_
