#include "muster/internal/callback_order.h"

#include <pthread.h>

#include <tuple>

#include "absl/synchronization/mutex.h"
#include "core/base/clock.h"
#include "core/runtime/thread_cache.h"
#include "muster/future.h"

namespace muster {
namespace {

thread_local CallbackTicket* ticket_in_force = nullptr;

struct OrderState {
  // Guards all lists and tickets.
  absl::Mutex mutex;
  // All threads of RunCallback() may be waiting for a callback that has no
  // thread yet. To avoid a deadlock, that callback runs on a spare thread.
  ThreadCache spare_threads{256};
};

OrderState& Order() {
  static OrderState* state = new OrderState;
  // These handlers give a forked child consistent lists, and a new OrderState,
  // because the child has none of the parent's threads.
  [[maybe_unused]] static const int kForkHandlers = pthread_atfork(
      []() ABSL_NO_THREAD_SAFETY_ANALYSIS { state->mutex.Lock(); },
      []() ABSL_NO_THREAD_SAFETY_ANALYSIS { state->mutex.Unlock(); },
      [] {
        state = new OrderState;
        ticket_in_force = nullptr;
      });
  return *state;
}

}  // namespace

std::optional<int64_t> CallbackList::first_tag() const {
  absl::MutexLock lock(&Order().mutex);
  if (tickets_.empty()) return std::nullopt;
  return tickets_.front()->tag();
}

void CallbackList::BeginCollective() {
  absl::MutexLock lock(&Order().mutex);
  for (CallbackList* list : {this, all_subgroups_.get()}) {
    if (list != nullptr) ++list->collectives_;
  }
}

void CallbackList::EndCollective() {
  absl::MutexLock lock(&Order().mutex);
  for (CallbackList* list : {this, all_subgroups_.get()}) {
    if (list == nullptr) continue;
    --list->collectives_;
    list->last_progress_ = Now();
  }
}

absl::Time CallbackList::last_progress() const {
  absl::MutexLock lock(&Order().mutex);
  return collectives_ > 0 ? Now() : last_progress_;
}

CallbackTicket::CallbackTicket(std::shared_ptr<CallbackList> list, int64_t tag)
    : list_(ticket_in_force != nullptr ? std::shared_ptr(ticket_in_force->list_)
                                       : std::move(list)),
      tag_(tag) {
  if (list_ == nullptr) return;
  places_ = {{{list_.get()}, {list_->all_subgroups().get()}}};
  absl::MutexLock lock(&Order().mutex);
  for (size_t i = 0; i < places_.size() && places_[i].list != nullptr; ++i) {
    std::list<CallbackTicket*>& tickets = places_[i].list->tickets_;
    places_[i].position = tickets.insert(
        ticket_in_force != nullptr ? ticket_in_force->places_[i].position
                                   : tickets.end(),
        this);
  }
}

CallbackTicket* CallbackTicket::Current() { return ticket_in_force; }

void CallbackTicket::Begin() {
  absl::MutexLock lock(&Order().mutex);
  if (places_[0].list != nullptr) ticket_in_force = this;
}

void CallbackTicket::End() {
  if (ticket_in_force == this) ticket_in_force = nullptr;
  absl::MutexLock lock(&Order().mutex);
  for (const auto& [list, position] : std::exchange(places_, {})) {
    if (list == nullptr) continue;
    if (position == list->tickets_.begin()) list->last_progress_ = Now();
    list->tickets_.erase(position);
  }
}

absl::Status CallbackTicket::Start(std::function<void()> callback) {
  {
    absl::MutexLock lock(&Order().mutex);
    callback_ = std::move(callback);
    wants_thread_ = true;
  }
  absl::Status status =
      RunCallback([self = shared_from_this()] { self->Run(); });
  if (status.ok()) return status;
  absl::ReleasableMutexLock lock(&Order().mutex);
  wants_thread_ = false;
  const std::function<void()> dropped = std::exchange(callback_, nullptr);
  lock.Release();
  // A spare thread has already taken the callback.
  if (dropped == nullptr) return absl::OkStatus();
  End();
  return status;
}

void CallbackTicket::Run() {
  absl::ReleasableMutexLock lock(&Order().mutex);
  wants_thread_ = false;
  const std::function<void()> callback = std::exchange(callback_, nullptr);
  lock.Release();
  if (callback == nullptr) return;
  Begin();
  callback();
  End();
}

bool CallbackTicket::AwaitTurn(const CallbackList& list,
                               absl::Duration timeout) const {
  const auto can_act = [&] {
    return list.tickets_.front() == this ||
           list.tickets_.front()->wants_thread_;
  };
  for (const absl::Time deadline = Now() + timeout;;) {
    absl::ReleasableMutexLock lock(&Order().mutex);
    if (!Order().mutex.AwaitWithTimeout(absl::Condition(&can_act),
                                        deadline - Now()))
      return false;
    if (list.tickets_.front() == this) return true;
    list.tickets_.front()->wants_thread_ = false;
    // The task that Start() has queued keeps that ticket alive.
    auto first = list.tickets_.front()->shared_from_this();
    lock.Release();
    std::ignore =
        Order().spare_threads.Run([first = std::move(first)] { first->Run(); });
  }
}

}  // namespace muster
