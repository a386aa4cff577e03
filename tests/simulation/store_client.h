#ifndef MUSTER_TESTS_SIMULATION_STORE_CLIENT_H_
#define MUSTER_TESTS_SIMULATION_STORE_CLIENT_H_

#include <cstdint>
#include <string>

#include "tests/simulation/world.h"

namespace muster::simulation {

// A simulated client that repeatedly uses a counter and a queue in the store.
// No other client uses them, so it knows what each call must return if every
// call takes effect exactly once.
class StoreClient {
 public:
  StoreClient(World& world, int host)
      : world_(world), host_(host), key_(world.NewId()) {
    Add();
  }

  int64_t rounds() const { return rounds_; }

 private:
  template <typename Request>
  Request NewRequest();
  void Add();
  void Push();
  void Pop();

  World& world_;
  const int host_;
  const std::string key_;
  int64_t rounds_ = 0;
};

}  // namespace muster::simulation

#endif  // MUSTER_TESTS_SIMULATION_STORE_CLIENT_H_
