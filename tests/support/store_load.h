#ifndef MUSTER_TESTS_SUPPORT_STORE_LOAD_H_
#define MUSTER_TESTS_SUPPORT_STORE_LOAD_H_

#include <atomic>
#include <thread>
#include <vector>

#include "muster/store.h"
#include "tests/support/linearizability.h"

namespace muster {

// Runs clients that make random calls on one key and one queue, and records
// their results. Each client has its own thread.
class StoreLoad {
 public:
  explicit StoreLoad(const std::vector<Store>& clients);

  // Waits until each client has finished `count` more calls.
  void AwaitCalls(int count) const;

  // Stops the clients, and checks their recorded calls.
  void ExpectLinearizable();

 private:
  std::vector<std::vector<Operation>> on_key_;
  std::vector<std::vector<Operation>> on_queue_;
  std::vector<std::atomic<int>> calls_;
  std::vector<std::jthread> threads_;
};

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_STORE_LOAD_H_
