#include "client/cpp/store/undo_queue.h"

#include <algorithm>
#include <system_error>
#include <thread>
#include <utility>

#include "core/base/clock.h"
#include "core/base/log.h"

namespace muster {

constexpr absl::Duration kWithdrawalTimeout = absl::Hours(1);
constexpr absl::Duration kWithdrawalWait = absl::Milliseconds(250);

void UndoQueue::Start(
    std::function<absl::Status(absl::Duration timeout)> withdraw) {
  const auto run = [running = running_,
                    withdraw = std::move(withdraw)](absl::Duration timeout) {
    if (const absl::Status status = withdraw(timeout); !status.ok())
      Log(LogLevel::kWarning,
          "could not withdraw an unfinished call: ", status.message());
    --*running;
  };
  ++*running_;
  try {
    std::thread(run, kWithdrawalTimeout).detach();
  } catch (const std::system_error&) {
    return run(kWithdrawalWait);
  }
  Cancellation never;
  Await(kWithdrawalWait, never);
}

absl::Duration UndoQueue::Await(absl::Duration timeout,
                                Cancellation& cancellation) const {
  // An invalid timeout is returned unchanged, and the call that follows rejects
  // it.
  if (*running_ == 0 || !CheckTimeout(timeout).ok()) return timeout;
  const absl::Time deadline = Now() + timeout;
  while (*running_ > 0 && Now() < deadline && !cancellation.Poll())
    cancellation.SleepFor(absl::Milliseconds(2));
  return std::max(deadline - Now(), absl::ZeroDuration());
}

}  // namespace muster
