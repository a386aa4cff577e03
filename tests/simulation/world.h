#ifndef MUSTER_TESTS_SIMULATION_WORLD_H_
#define MUSTER_TESTS_SIMULATION_WORLD_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <utility>

#include "server/coordinator/state/durable_state.h"

namespace muster::simulation {

// Bugs that a test can inject, to verify that the checks catch them.
enum class Bug {
  kNone,
  kRepliesBeforeDurable,
  kLosesDecisions,
  kLosesReplies,
  kLosesGroups,
  kStaysDown
};

inline constexpr int kHosts = 3;

// Runs the coordinator's real state machines with a simulated clock, disk and
// network. One seed determines all random choices.
class World {
 public:
  using Action = std::function<void()>;
  using StepFunction = std::function<void(DurableState&, Step&)>;

  World(uint64_t seed, Bug bug);

  absl::Time now() const { return now_; }
  int Pick(int count) { return static_cast<int>(random_() % count); }
  bool Chance(int percent) { return Pick(100) < percent; }
  absl::Duration UpTo(int milliseconds) {
    return absl::Milliseconds(1 + Pick(milliseconds));
  }
  std::string NewId() { return std::to_string(++ids_); }
  uint64_t NewNumber() { return ++ids_; }

  void After(absl::Duration delay, Action action) {
    At(now_ + delay, -1, std::move(action));
  }
  // Schedules `action`. It is delayed while the network of `host` is cut off.
  // Events with the same time run in the order in which they were scheduled.
  void At(absl::Time time, int host, Action action);
  absl::Duration Latency() { return UpTo(stormy_ && Chance(5) ? 1500 : 20); }
  // Runs the simulation. Returns whether `done` became true within `limit`, and
  // no requirement was violated.
  bool Run(absl::Duration limit, const std::function<bool()>& done);

  // These methods inject faults. During a "storm", calls are also delayed, lost
  // and duplicated.
  void SetStormy(bool stormy) { stormy_ = stormy; }
  bool stormy() const { return stormy_; }
  void CutOff(int host, absl::Duration time) {
    cut_until_[host] = std::max(cut_until_[host], now_ + time);
  }
  void CrashCoordinator(absl::Duration downtime);

  // Counts the coordinator's starts and crashes.
  int epoch() const { return epoch_; }
  // Does nothing unless the coordinator of that epoch is running.
  void Apply(int epoch, const StepFunction& function);

  // Repeats a call until it has an answer, as the SDK does.
  template <typename Response>
  void Call(int host,
            std::function<void(DurableState&, Caller<Response>, Step&)> method,
            std::function<void(const absl::StatusOr<Response>&)> then,
            std::shared_ptr<bool> answered = std::make_shared<bool>()) {
    for (int copies = !stormy_     ? 1
                      : Chance(10) ? 2
                      : Chance(10) ? 0
                                   : 1;
         copies > 0; --copies) {
      const auto reply = [=, this](const absl::StatusOr<Response>& result) {
        if ((stormy_ && Chance(10)) || absl::IsUnavailable(result.status()))
          return;
        At(now_ + Latency(), host, [=] {
          if (!std::exchange(*answered, true)) then(result);
        });
      };
      At(now_ + Latency(), host, [=, this, epoch = epoch_] {
        Apply(epoch, [&](DurableState& state, Step& step) {
          method(state, {NewNumber(), reply}, step);
        });
      });
    }
    After(absl::Milliseconds(400), [=, this] {
      if (!*answered) Call(host, method, then, answered);
    });
  }

  void Require(bool holds, const char* what) {
    if (!holds && violation_.empty()) violation_ = what;
  }
  // The first requirement that did not hold, if any.
  const std::string& violation() const { return violation_; }

 private:
  void StartCoordinator();
  void Tick(int epoch);
  void Write(const WriteBatch& batch);

  const Bug bug_;
  std::mt19937_64 random_;
  uint64_t ids_ = 0;
  absl::Time now_ = absl::FromUnixSeconds(1'000'000);
  // The scheduled events, by time and then by the order of scheduling.
  std::map<std::pair<absl::Time, uint64_t>, std::pair<int, Action>> events_;
  absl::Time cut_until_[kHosts] = {};
  bool stormy_ = false;
  std::string violation_;

  int epoch_ = 0;
  std::unique_ptr<DurableState> state_;
  std::map<std::string, std::string> disk_;
  // The steps whose writes, or whose predecessors' writes, are not yet durable.
  std::deque<Step> unflushed_;
};

}  // namespace muster::simulation

#endif  // MUSTER_TESTS_SIMULATION_WORLD_H_
