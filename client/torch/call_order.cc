#include "client/torch/call_order.h"

#include <pthread.h>

#include <algorithm>
#include <ranges>
#include <utility>

namespace muster::adapter {
namespace {

thread_local const Operation* running_callbacks_of = nullptr;

bool HasEnded(const Operation& operation) {
  return operation.work() != nullptr &&
         muster_work_wait(operation.work(), 0) != MUSTER_PENDING;
}

}  // namespace

CallOrder::CallbackScope::CallbackScope(const Operation& operation)
    : outer_(std::exchange(running_callbacks_of, &operation)) {}

CallOrder::CallbackScope::~CallbackScope() { running_callbacks_of = outer_; }

bool CallOrder::CallbackScope::active() {
  return running_callbacks_of != nullptr;
}

CallOrder& CallOrder::Global() {
  static CallOrder* order = [] {
    // The works that a child inherits still refer to the old one.
    pthread_atfork(
        [] { order->mutex_.lock(); }, [] { order->mutex_.unlock(); },
        [] { std::exchange(order, new CallOrder)->mutex_.unlock(); });
    return new CallOrder;
  }();
  return *order;
}

void CallOrder::Add(const std::shared_ptr<Operation>& operation) {
  std::unique_lock lock(mutex_);
  operation->order_ = this;
  operation->in_flight_ = in_flight_.insert(in_flight_.end(), operation);
  ReservePlaces();
  const auto place = PlaceOfThisThread();
  const Group& group = operation->group();
  // On other ranks the callback may have come first, and those would pair this
  // collective with the wrong one.
  if (place != queue_.end() && !operation->call().is_transfer &&
      (place->overtaken_by[&group] >= place->position ||
       place->running < place->latest))
    muster_group_abort(group.handle(),
                       "a future's callback started a collective after later "
                       "collectives or callbacks had run, so the ranks may "
                       "disagree on their order; wait for the future first");
  queue_.insert(place,
                {Entry::kHeld, operation.get(),
                 place == queue_.end() ? ++last_position_ : place->position});
  StartReady(lock);
}

void CallOrder::AddFuture(Operation& operation) {
  const std::scoped_lock lock(mutex_);
  if (operation.in_flight_.has_value()) futures_.push_back(&operation);
}

void CallOrder::Remove(Operation& operation) {
  // It is released after the lock, because freeing a tensor can need the GIL.
  std::shared_ptr<Operation> removed;
  std::unique_lock lock(mutex_);
  if (!operation.in_flight_.has_value()) return;
  removed = std::move(**operation.in_flight_);
  in_flight_.erase(*operation.in_flight_);
  operation.in_flight_.reset();
  std::erase(futures_, &operation);
  queue_.remove_if(
      [&](const Entry& entry) { return entry.operation == &operation; });
  StartReady(lock);
}

int64_t CallOrder::AddCallback() {
  // One that a callback adds belongs to that callback's place.
  if (CallbackScope::active()) return 0;
  const std::scoped_lock lock(mutex_);
  ReservePlaces();
  return ++last_position_;
}

void CallOrder::EnterCallback(int64_t position) {
  if (position == 0 || !CallbackScope::active()) return;
  std::unique_lock lock(mutex_);
  ReservePlaces();
  const auto place = PlaceOfThisThread();
  if (place == queue_.end()) return;
  place->running = position;
  place->latest = std::max(place->latest, position);
  if (position < place->position) return;
  place->position = position;
  queue_.splice(
      std::find_if(place, queue_.end(),
                   [&](const Entry& each) { return each.position > position; }),
      queue_, place);
  StartReady(lock);
}

CallOrder::Operations CallOrder::CollectivesOf(const Group& group) {
  const std::scoped_lock lock(mutex_);
  Operations found;
  for (const std::shared_ptr<Operation>& operation : in_flight_) {
    if (&operation->group() == &group && !operation->call().is_transfer)
      found.push_back(operation);
  }
  return found;
}

// torch's C++ code does not announce a callback, so each call looks. It goes
// backwards, because another thread may be adding callbacks from front to back.
void CallOrder::ReservePlaces() {
  auto place = queue_.end();
  ++last_position_;
  for (size_t i = futures_.size(); i-- > 0;) {
    if (!futures_[i]->HasCallbacks()) continue;
    place =
        queue_.insert(place, {Entry::kCallbacks, futures_[i], last_position_});
    futures_.erase(futures_.begin() + static_cast<ptrdiff_t>(i));
  }
}

CallOrder::Queue::iterator CallOrder::PlaceOfThisThread() {
  if (running_callbacks_of == nullptr) return queue_.end();
  return std::ranges::find_if(queue_, [](const Entry& entry) {
    return entry.kind == Entry::kCallbacks &&
           entry.operation == running_callbacks_of;
  });
}

// A call never waits for the other ranks of another group, or of a transfer,
// unless it shares memory with that work. That could deadlock the program.
bool CallOrder::Blocks(const Entry& earlier, const Operation& later) {
  const Operation& other = *earlier.operation;
  if (earlier.kind != Entry::kCallbacks && other.concluded_) return false;
  const bool same_group = &other.group() == &later.group();
  const bool is_collective = !later.call().is_transfer;
  if (same_group && is_collective && !other.call().is_transfer) return true;
  if (earlier.kind == Entry::kCallbacks)
    return is_collective && HasEnded(other);
  const bool overtakes_transfer = same_group && !is_collective &&
                                  other.call().is_transfer &&
                                  earlier.kind != Entry::kWriteBack;
  return overtakes_transfer || later.call().SharesMemoryWith(other.call());
}

bool CallOrder::MustWait(Queue::iterator entry, Operations& to_watch) {
  const Operation& operation = *entry->operation;
  if (std::any_of(queue_.begin(), entry, [&](const Entry& earlier) {
        return Blocks(earlier, operation);
      }))
    return true;
  if (!operation.staged_) return false;
  // Muster orders the works that share memory, but it sees only the copies.
  const size_t before = to_watch.size();
  for (const std::shared_ptr<Operation>& other : in_flight_) {
    if (other->work() != nullptr && !HasEnded(*other) &&
        operation.call().SharesMemoryWith(other->call()))
      to_watch.push_back(other);
  }
  return to_watch.size() > before;
}

void CallOrder::StartReady(std::unique_lock<std::mutex>& lock) {
  Operations to_watch;
  for (auto entry = queue_.begin(); entry != queue_.end();) {
    if (entry->kind != Entry::kHeld || MustWait(entry, to_watch)) {
      ++entry;
      continue;
    }
    std::shared_ptr<Operation> operation = **entry->operation->in_flight_;
    for (Entry& earlier : std::ranges::subrange(queue_.begin(), entry)) {
      if (earlier.kind == Entry::kCallbacks && !operation->call().is_transfer)
        earlier.overtaken_by[&operation->group()] = entry->position;
    }
    entry->kind = Entry::kStarting;
    lock.unlock();
    const bool started = operation->Start();
    lock.lock();
    // If it has ended meanwhile, its entry is gone.
    if (!operation->in_flight_.has_value()) {
      lock.unlock();
      operation.reset();
      lock.lock();
    } else if (!started) {
      entry->kind = Entry::kHeld;
    } else if (operation->staged_) {
      entry->kind = Entry::kWriteBack;
    } else {
      queue_.erase(entry);
    }
    entry = queue_.begin();
  }
  lock.unlock();
  for (const std::shared_ptr<Operation>& operation : to_watch)
    operation->Watch();
}

}  // namespace muster::adapter
