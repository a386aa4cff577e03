#ifndef MUSTER_TESTS_SIMULATION_GENERATION_H_
#define MUSTER_TESTS_SIMULATION_GENERATION_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "muster/v1/workers.pb.h"
#include "tests/simulation/world.h"

namespace muster::simulation {

// Simulates one generation on all its workers. Each worker runs the real
// FailureMachine and the real Agreement. The network between them, their timers
// and their kernels are simulated. A peer's name must be the number of its
// host.
class SimulatedGeneration {
 public:
  struct Hooks {
    // Whether that incarnation of the worker is running.
    std::function<bool(const v1::Peer&)> is_alive;
    // Returns whether the host's worker is connected to the coordinator.
    std::function<bool(int host, const v1::AttachRequest&)> tell_coordinator;
    // The rank's oldest pending collective has succeeded.
    std::function<void(int rank)> on_success;
    // The generation has ended for the rank.
    std::function<void(int rank, const v1::Fault&)> on_end;
  };

  SimulatedGeneration(World& world, v1::Group group, Hooks hooks);
  ~SimulatedGeneration();

  // Gives the assignment to the host's worker. Returns false if the worker
  // already had it, or is not one of the generation's workers.
  bool Open(int host);
  // Call this when a worker has just died.
  void OnWorkerDied(int host);

  // Submits a collective. Two calls match if their `call` values are equal.
  void Submit(int rank, uint64_t call);
  void Depart(int rank, v1::Fault::Kind kind);
  // The coordinator tells a worker that the generation has failed, or that a
  // later generation has replaced it.
  void Fail(int host, const v1::Fault& fault);
  void Replace(int host);

 private:
  class Worker;
  using Delivery = std::function<void(Worker&)>;

  int HostOf(int peer) const;
  bool IsAlive(int peer) const;
  // Null unless the generation is open on that host's worker.
  Worker* WorkerOn(int host) const;
  // Connects if necessary. `delivery` may be null.
  void Send(int from, int to, Delivery delivery);
  void Arrive(int from, int to, const Delivery& delivery);
  // Runs `action` after the network's delay. Each direction keeps its order.
  void Transmit(int from, int to, World::Action action);

  World& world_;
  const v1::Group group_;
  const Hooks hooks_;
  // The workers, by peer index. A worker is null until it has its assignment,
  // and messages to it are held until then.
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<std::vector<std::pair<int, Delivery>>> early_;
  // The pairs of peers that have a connection, in both orders.
  std::set<std::pair<int, int>> connected_;
  std::map<std::pair<int, int>, absl::Time> last_arrival_;
  // All the calls that each rank has submitted.
  std::vector<std::vector<uint64_t>> calls_;
};

}  // namespace muster::simulation

#endif  // MUSTER_TESTS_SIMULATION_GENERATION_H_
