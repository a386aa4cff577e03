#ifndef MUSTER_CORE_RUNTIME_COMPUTE_POOL_H_
#define MUSTER_CORE_RUNTIME_COMPUTE_POOL_H_

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"

namespace muster {

// Spreads computation over a fixed number of cores, the caller's among them.
// Thread-safe.
class ComputePool {
 public:
  explicit ComputePool(int cores);
  ~ComputePool();

  // Calls `body` for each of 0 to `count` - 1. Each thread starts on the same
  // share every time, which it may still have in its cache, and then helps the
  // others. While the pool is in use, a caller that `may_wait` takes its turn,
  // and any other does the job alone. `body` must not block or throw.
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
  // Odd while a job is open to helpers.
  std::atomic<uint32_t> epoch_ = 0;
  std::atomic<int> helping_ = 0;
  std::atomic<int> sleeping_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace muster

#endif  // MUSTER_CORE_RUNTIME_COMPUTE_POOL_H_
