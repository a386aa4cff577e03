#include "client/cpp/common/cancellation.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "core/base/clock.h"
#include "grpcpp/completion_queue.h"

namespace muster {
namespace {

constexpr absl::Duration kPollInterval = absl::Milliseconds(50);

// On gRPC's monotonic clock.
gpr_timespec DeadlineIn(absl::Duration time) {
  if (time == absl::InfiniteDuration())
    return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(
      gpr_now(GPR_CLOCK_MONOTONIC),
      gpr_time_from_nanos(absl::ToInt64Nanoseconds(time), GPR_TIMESPAN));
}

}  // namespace

Cancellation::Cancellation(std::function<bool()> cancelled)
    : ask_(std::move(cancelled)) {
  if (ask_ != nullptr) next_poll_ = Now() + kPollInterval;
}

bool Cancellation::Poll() {
  if (!cancelled_ && TimeToPoll() == absl::ZeroDuration()) {
    cancelled_ = ask_();
    next_poll_ = Now() + kPollInterval;
  }
  return cancelled_;
}

absl::Status Cancellation::status() const {
  return cancelled_ ? absl::CancelledError("the caller cancelled the call")
                    : absl::OkStatus();
}

absl::Duration Cancellation::TimeToPoll() const {
  return std::max(next_poll_ - Now(), absl::ZeroDuration());
}

void Cancellation::SleepFor(absl::Duration time) {
  for (const absl::Time end = Now() + time; Now() < end && !Poll();)
    absl::SleepFor(std::min(end - Now(), TimeToPoll()));
}

Cancellation::Event Cancellation::Await(grpc::CompletionQueue& queue,
                                        absl::Time deadline) {
  while (!Poll() && Now() < deadline) {
    void* tag = nullptr;
    bool ok = false;
    if (queue.AsyncNext(&tag, &ok,
                        DeadlineIn(std::min(deadline - Now(), TimeToPoll()))) ==
        grpc::CompletionQueue::GOT_EVENT)
      return ok ? Event::kSucceeded : Event::kFailed;
  }
  return Event::kNone;
}

}  // namespace muster
