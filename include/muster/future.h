#ifndef MUSTER_FUTURE_H_
#define MUSTER_FUTURE_H_

#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "muster/call_context.h"
#include "muster/internal/callback_order.h"
#include "muster/internal/guarded.h"

namespace muster {

// Runs `callback` on a thread that is reserved for callbacks, so the callback
// may block, even on other works. Up to 256 callbacks run at a time, and
// further ones wait. If the system cannot start even one such thread, this logs
// and returns an error.
absl::Status RunCallback(std::function<void()> callback);

// Keeps one of RunCallback's threads alive, for a callback that must not be
// lost when the system runs out of threads.
class CallbackReservation {
 public:
  static absl::StatusOr<std::unique_ptr<CallbackReservation>> Make();
  CallbackReservation(const CallbackReservation&) = delete;
  CallbackReservation& operator=(const CallbackReservation&) = delete;
  ~CallbackReservation();

  // Like RunCallback, but it cannot fail.
  void Run(std::function<void()> callback) const;

 private:
  CallbackReservation() = default;
};

template <typename T>
class Promise;

// A value or an error that may not be available yet. Copies share the same
// result. Thread-safe.
template <typename T>
class Future {
 public:
  bool IsReady() const {
    absl::MutexLock lock(&state_->mutex);
    return state_->ready();
  }

  // Waits for the result, and returns a copy of it. If `timeout` expires first,
  // returns DEADLINE_EXCEEDED, and the future can be waited for again.
  absl::StatusOr<T> Wait(
      absl::Duration timeout = absl::InfiniteDuration()) const {
    absl::MutexLock lock(&state_->mutex);
    state_->mutex.AwaitWithTimeout(absl::Condition(state_.get(), &State::ready),
                                   timeout);
    return state_->result.value_or(
        absl::DeadlineExceededError("the future is not ready yet"));
  }

  // Calls `function` with the StatusOr<T> once it is available. The function
  // runs through RunCallback, under the CallContext of the call that created
  // this future. It returns a StatusOr<U>, which completes the returned future.
  // If it throws, the returned future fails. If no thread can be started,
  // `function` is not called, and the returned future fails with
  // RESOURCE_EXHAUSTED.
  //
  // The callbacks of a work's future, and of the futures that are chained to
  // it, may start collectives. These are matched with the collectives of the
  // other ranks' callbacks, in the order in which the callbacks were added.
  template <typename Function>
  auto Then(Function function) const {
    using U =
        typename std::invoke_result_t<Function,
                                      const absl::StatusOr<T>&>::value_type;
    auto ticket = std::make_shared<CallbackTicket>(callback_list());
    auto next = std::make_shared<Promise<U>>(state_->context, callback_list());
    OnReady([self = *this, next, ticket = std::move(ticket),
             function = std::make_shared<Function>(std::move(function))](
                const absl::StatusOr<T>&) mutable {
      const absl::Status started =
          ticket->Start([self, next, function = std::move(function)] {
            const ScopedCallContext scope(&self.state_->context);
            next->Set(Guarded("a callback",
                              [&] { return (*function)(self.Wait()); }));
          });
      if (!started.ok()) next->Set(started);
    });
    return next->future();
  }

  // Calls `listener` with the result on the thread that sets the result, or
  // immediately if the result is already set. This needs no thread of its own,
  // but `listener` must not block, throw or call a group: the thread may hold
  // the group's locks.
  using Listener = absl::AnyInvocable<void(const absl::StatusOr<T>&)>;
  void OnReady(Listener listener) const {
    absl::ReleasableMutexLock lock(&state_->mutex);
    if (!state_->ready()) {
      state_->listeners.push_back(std::move(listener));
      return;
    }
    const absl::StatusOr<T>& result = *state_->result;
    lock.Release();
    listener(result);
  }

  // Returns the list in which this future's callbacks take their tickets. It is
  // null unless the future belongs to a work or is chained to a work's future.
  const std::shared_ptr<CallbackList>& callback_list() const {
    return state_->callback_list;
  }

 private:
  friend Promise<T>;
  struct State {
    State(CallContext context, std::shared_ptr<CallbackList> callback_list)
        : context(std::move(context)),
          callback_list(std::move(callback_list)) {}
    bool ready() const ABSL_SHARED_LOCKS_REQUIRED(mutex) {
      return result.has_value();
    }

    const CallContext context;
    const std::shared_ptr<CallbackList> callback_list;
    absl::Mutex mutex;
    // The result never changes once it is set.
    std::optional<absl::StatusOr<T>> result ABSL_GUARDED_BY(mutex);
    std::vector<Listener> listeners ABSL_GUARDED_BY(mutex);
  };

  explicit Future(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// Sets the result of a Future. If a promise is destroyed before Set() is
// called, its future fails with CANCELLED.
template <typename T>
class Promise {
 public:
  explicit Promise(CallContext context = CallContext::Current(),
                   std::shared_ptr<CallbackList> callback_list = nullptr)
      : state_(std::make_shared<typename Future<T>::State>(
            std::move(context), std::move(callback_list))) {}
  Promise(Promise&&) noexcept = default;
  ~Promise() {
    if (state_ != nullptr) Set(absl::CancelledError("the promise was dropped"));
  }

  Future<T> future() const { return Future<T>(state_); }

  // Completes the future. Calls after the first are ignored.
  void Set(absl::StatusOr<T> result) {
    // A thread that sees the result may destroy this promise at once.
    const auto state = state_;
    absl::ReleasableMutexLock lock(&state->mutex);
    if (state->ready()) return;
    const absl::StatusOr<T>& stored = state->result.emplace(std::move(result));
    auto listeners = std::exchange(state->listeners, {});
    lock.Release();
    for (auto& listener : listeners) listener(stored);
  }

 private:
  std::shared_ptr<typename Future<T>::State> state_;
};

}  // namespace muster

#endif  // MUSTER_FUTURE_H_
