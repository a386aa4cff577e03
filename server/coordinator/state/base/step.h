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

// A call that a state machine answers exactly once, at once or later.
template <typename Response>
struct Caller {
  // Unique; the call is cancelled by it.
  uint64_t id;
  std::function<void(absl::StatusOr<Response>)> reply;
};

// One step of a state machine: the time going in, and its effects coming out.
// The machines themselves read no clock, take no lock and do no I/O.
struct Step {
  // Runs once the writes so far are durable, with OK, or once they are lost.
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

  // One write can wake many calls, and each gets a copy. Past this bound they
  // are told to try again.
  bool overflows() const { return reply_bytes > size_t{256} << 20; }
  static absl::Status Overflow() {
    return absl::UnavailableError("too many large replies are due at once");
  }

  absl::Time now;
  WriteBatch writes;
  // Set if the outputs show this job's store, and so wait for its changes too.
  std::string store_job;
  std::vector<Output> outputs;
  // For the log.
  std::vector<std::string> warnings;
  size_t reply_bytes = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_BASE_STEP_H_
