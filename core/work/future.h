#ifndef MUSTER_CORE_WORK_FUTURE_H_
#define MUSTER_CORE_WORK_FUTURE_H_

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "core/work/call_context.h"
#include "core/work/guarded.h"

namespace muster {

// Runs `callback` on a thread that is there for callbacks alone, so that it may
// block, also on other works. Up to 256 run at a time.
void RunCallback(absl::AnyInvocable<void()> callback);

template <typename T>
class Promise;

// A value or an error that may not be there yet. Copies share it. Thread-safe.
template <typename T>
class Future {
 public:
  bool IsReady() const {
    absl::MutexLock lock(&state_->mutex);
    return state_->ready();
  }

  // Fails with DEADLINE_EXCEEDED if `timeout` runs out; the future lives on.
  absl::StatusOr<T> Wait(
      absl::Duration timeout = absl::InfiniteDuration()) const {
    absl::MutexLock lock(&state_->mutex);
    state_->mutex.AwaitWithTimeout(absl::Condition(state_.get(), &State::ready),
                                   timeout);
    return state_->result.value_or(
        absl::DeadlineExceededError("the future is not ready yet"));
  }

  // Calls `function` with the StatusOr<T> once it is there, through RunCallback
  // and under the context of the call that made this future. `function` returns
  // a StatusOr<U>, which completes the returned future, as an exception does.
  template <typename Function>
  auto Then(Function function) const {
    using U =
        typename std::invoke_result_t<Function,
                                      const absl::StatusOr<T>&>::value_type;
    Promise<U> next(state_->context);
    Future<U> future = next.future();
    absl::AnyInvocable<void()> callback = [self = *this, next = std::move(next),
                                           function =
                                               std::move(function)]() mutable {
      const ScopedCallContext scope(&self.state_->context);
      next.Set(Guarded("a callback", [&] { return function(self.Wait()); }));
    };
    absl::MutexLock lock(&state_->mutex);
    if (state_->ready()) {
      RunCallback(std::move(callback));
    } else {
      state_->callbacks.push_back(std::move(callback));
    }
    return future;
  }

 private:
  friend Promise<T>;
  struct State {
    explicit State(CallContext context) : context(std::move(context)) {}
    bool ready() const ABSL_SHARED_LOCKS_REQUIRED(mutex) {
      return result.has_value();
    }

    const CallContext context;
    absl::Mutex mutex;
    std::optional<absl::StatusOr<T>> result ABSL_GUARDED_BY(mutex);
    std::vector<absl::AnyInvocable<void()>> callbacks ABSL_GUARDED_BY(mutex);
  };

  explicit Future(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// The writing end of a Future. Destroyed unset, it fails the future.
template <typename T>
class Promise {
 public:
  explicit Promise(CallContext context = CallContext::Current())
      : state_(
            std::make_shared<typename Future<T>::State>(std::move(context))) {}
  Promise(Promise&&) noexcept = default;
  ~Promise() {
    if (state_ != nullptr) Set(absl::CancelledError("the promise was dropped"));
  }

  Future<T> future() const { return Future<T>(state_); }

  // Only the first call counts.
  void Set(absl::StatusOr<T> result) {
    absl::MutexLock lock(&state_->mutex);
    if (state_->ready()) return;
    state_->result.emplace(std::move(result));
    for (auto& callback : std::exchange(state_->callbacks, {}))
      RunCallback(std::move(callback));
  }

 private:
  std::shared_ptr<typename Future<T>::State> state_;
};

}  // namespace muster

#endif  // MUSTER_CORE_WORK_FUTURE_H_
