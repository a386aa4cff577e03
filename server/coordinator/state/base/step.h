#ifndef MUSTER_SERVER_COORDINATOR_STATE_BASE_STEP_H_
#define MUSTER_SERVER_COORDINATOR_STATE_BASE_STEP_H_

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/coordinator/state/base/rows.h"

namespace muster {

// A call that a state machine answers exactly once, immediately or in a later
// step.
template <typename Response>
struct Caller {
  // A unique id, which is used to cancel the call.
  uint64_t id;
  std::function<void(absl::StatusOr<Response>)> reply;
};

// One step of a state machine. It carries the current time in, and the step's
// effects out. The machines themselves read no clock, take no lock and do no
// I/O.
struct Step {
  // An effect such as a reply. It is called with OK once all writes so far are
  // durable, or with an error if they were lost.
  using Output = absl::AnyInvocable<void(const absl::Status& durable)>;

  template <typename Response>
  void Reply(Caller<Response> caller,
             std::type_identity_t<absl::StatusOr<Response>> result) {
    if (result.ok() && overflows()) result = Overflow();
    if (result.ok()) reply_bytes += result->ByteSizeLong();
    outputs.push_back([caller = std::move(caller), result = std::move(result)](
                          const absl::Status& durable) mutable {
      caller.reply(durable.ok() ? std::move(result) : durable);
    });
  }

  // Whether this step's replies have grown too large. One write can wake many
  // calls, and each gets its own copy of the value. Above this limit, the
  // remaining calls are told to retry.
  bool overflows() const { return reply_bytes > size_t{256} << 20; }
  static absl::Status Overflow() {
    return absl::UnavailableError(
        "too many large replies are due at once; try again");
  }

  absl::Time now;
  WriteBatch writes;
  // If the outputs reveal the contents of a job's store, the name of that job.
  // The outputs then also wait until that job's changes are durable.
  std::string store_job;
  std::vector<Output> outputs;
  // Messages to write to the log.
  std::vector<std::string> warnings;
  size_t reply_bytes = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_BASE_STEP_H_
