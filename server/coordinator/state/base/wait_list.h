#ifndef MUSTER_SERVER_COORDINATOR_STATE_BASE_WAIT_LIST_H_
#define MUSTER_SERVER_COORDINATOR_STATE_BASE_WAIT_LIST_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "server/coordinator/state/base/step.h"

namespace muster {

// What a call waits for: a Wake() on `topic` with at least this level.
struct Blocked {
  std::string topic;
  int64_t level = std::numeric_limits<int64_t>::min();
};

// The outcome of one try at answering a call.
template <typename Response>
using Attempt = std::variant<absl::StatusOr<Response>, Blocked>;

// Holds the calls that wait for something, such as a key. A waiting call is
// only a table entry, and holds no thread. At most 262,144 calls can wait.
class WaitList {
 public:
  // Answers `caller` as soon as `attempt` returns a result. `attempt` runs now,
  // and again at each Wake() that matches what it was blocked on. It must not
  // call Wake() itself. When `timeout` expires, the call fails with the error
  // that `overdue` returns.
  template <typename Response>
  void Add(
      Caller<Response> caller, absl::Duration timeout, Step& step,
      std::type_identity_t<std::function<Attempt<Response>(Step&)>> attempt,
      std::function<absl::Status()> overdue = nullptr) {
    const auto retry = [caller, attempt = std::move(attempt)](
                           Step& step) -> std::optional<Blocked> {
      Attempt<Response> outcome = attempt(step);
      if (auto* blocked = std::get_if<Blocked>(&outcome))
        return std::move(*blocked);
      step.Reply(caller, std::get<0>(std::move(outcome)));
      return std::nullopt;
    };
    const auto fail = [caller](const absl::Status& error, Step& step) {
      step.Reply(caller, error);
    };
    Start(caller.id, {retry, fail, std::move(overdue), step.now + timeout},
          step);
  }

  bool IsAwaited(const std::string& topic) const;
  // Retries the calls that are blocked on `topic` with a level of at most
  // `level`. The lowest level runs first, and within a level the oldest call.
  void Wake(const std::string& topic, Step& step,
            int64_t level = std::numeric_limits<int64_t>::min());

  void Tick(Step& step);
  // Fails a call if it still waits.
  void Fail(uint64_t id, const absl::Status& error, Step& step);
  void FailAll(const absl::Status& error, Step& step);

  size_t size() const { return waiters_.size(); }

 private:
  struct Waiter {
    std::function<std::optional<Blocked>(Step&)> retry;
    std::function<void(const absl::Status&, Step&)> fail;
    std::function<absl::Status()> overdue;
    absl::Time deadline;
    Blocked on;
  };

  void Start(uint64_t id, Waiter waiter, Step& step);
  Waiter Remove(uint64_t id);

  absl::flat_hash_map<uint64_t, Waiter> waiters_;
  std::set<std::tuple<std::string, int64_t, uint64_t>> by_topic_;
  std::set<std::pair<absl::Time, uint64_t>> by_deadline_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_BASE_WAIT_LIST_H_
