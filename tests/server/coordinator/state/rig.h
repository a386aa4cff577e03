#ifndef MUSTER_TESTS_SERVER_COORDINATOR_STATE_RIG_H_
#define MUSTER_TESTS_SERVER_COORDINATOR_STATE_RIG_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "server/coordinator/state/durable_state.h"
#include "tests/support/matchers.h"
#include "tests/support/parse.h"

namespace muster {

// A reply that may be still to come.
template <typename Response>
struct Answer {
  bool waiting() const { return !result->has_value(); }
  absl::StatusOr<Response> get() const {
    return result->value_or(absl::UnknownError("there is no reply yet"));
  }

  std::shared_ptr<std::optional<absl::StatusOr<Response>>> result =
      std::make_shared<std::optional<absl::StatusOr<Response>>>();
};

// State machines with a clock that is set by hand and a map for storage.
class Rig {
 public:
  Rig() { Restart(); }

  // Drops all but the rows.
  void Restart() {
    state = std::make_unique<DurableState>(
        [this] { return absl::StrCat("id-", ++ids_); }, policy);
    for (const auto& [key, value] : rows) EXPECT_OK(state->Load(key, value));
  }

  template <typename Function>
  void Apply(Function function) {
    Step step = {now};
    state->leases.Advance(now);
    function(step);
    for (const RowChange& change : step.writes) {
      rows.erase(change.key);
      if (change.value.has_value()) rows[change.key] = *change.value;
    }
    for (Step::Output& output : step.outputs) output(absl::OkStatus());
  }

  // In steps, as the coordinator's clock does.
  void Advance(absl::Duration time) {
    for (const absl::Time end = now + time; now < end;) {
      now = std::min(end, now + absl::Milliseconds(500));
      Apply([&](Step& step) {
        state->Tick(step);
        state->jobs.Sweep({}, step);
      });
    }
  }

  size_t CountRows(RowKind kind) const {
    return std::count_if(rows.begin(), rows.end(), [&](const auto& row) {
      return row.first[0] == static_cast<char>(kind);
    });
  }

  template <typename Machine, typename Request, typename Response>
  absl::StatusOr<Response> Call(
      Machine& machine,
      absl::StatusOr<Response> (Machine::*method)(const Request&, Step&),
      const std::string& text) {
    absl::StatusOr<Response> result;
    Apply([&](Step& step) {
      result = (machine.*method)(Parse<Request>("job: 'j' " + text), step);
    });
    return result;
  }

  template <typename Machine, typename Request, typename Response>
  Answer<Response> Call(Machine& machine,
                        void (Machine::*method)(const Request&,
                                                Caller<Response>, Step&),
                        const std::string& text) {
    return Start(machine, method, Parse<Request>("job: 'j' " + text));
  }

  template <typename Machine, typename Request, typename Response>
  Answer<Response> Start(Machine& machine,
                         void (Machine::*method)(const Request&,
                                                 Caller<Response>, Step&),
                         const Request& request) {
    Answer<Response> answer;
    const auto reply = [answer](absl::StatusOr<Response> result) {
      EXPECT_TRUE(answer.waiting()) << "a second reply";
      answer.result->emplace(std::move(result));
    };
    Apply([&](Step& step) {
      (machine.*method)(request, {++last_call, reply}, step);
    });
    return answer;
  }

  Policy policy;
  absl::Time now = absl::FromUnixSeconds(1'000'000);
  uint64_t last_call = 0;
  std::map<std::string, std::string> rows;
  std::unique_ptr<DurableState> state;

 private:
  int ids_ = 0;
};

}  // namespace muster

#endif  // MUSTER_TESTS_SERVER_COORDINATOR_STATE_RIG_H_
