#include "client/torch/call_order.h"

#include <pthread.h>

#include <algorithm>
#include <ranges>
#include <string_view>
#include <utility>

namespace muster::adapter {
namespace {

// Lets a pending work's own timeout come first, since it names the absent rank.
constexpr std::chrono::seconds kStuckGrace(3);

thread_local const Operation* running_callbacks_of = nullptr;
// How many Python callbacks this thread is in.
thread_local int callback_depth = 0;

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
  Group& group = operation->group();
  const bool is_collective = !operation->call().is_transfer;
  if (place != queue_.end() && is_collective) MoveToRunningCallback(place);
  const int64_t position =
      place == queue_.end() ? ++last_position_ : place->position;
  if (is_collective)
    operation->origin_ = origins_.AddCollective(group.history(), position,
                                                place != queue_.end());
  if (!queue_.empty() || operation->staged_) {
    for (const std::shared_ptr<Operation>& other : in_flight_) {
      if (&other->group() != &group && !other->concluded_ &&
          !HasEnded(*other) && operation->call().Uses(other->call().written()))
        operation->producers_.push_back(other);
    }
  }
  queue_.insert(place, {Entry::kHeld, operation.get(), position});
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
  if (queue_.remove_if([&](const Entry& entry) {
        return entry.operation == &operation;
      }) > 0)
    progress_ = std::chrono::steady_clock::now();
  StartReady(lock);
}

int64_t CallOrder::AddCallback() {
  const std::scoped_lock lock(mutex_);
  ReservePlaces();
  const auto place = PlaceOfThisThread();
  return origins_.AddCallback(
      place == queue_.end()
          ? ++last_position_
          : std::max(place->position, origins_.RunningPosition()));
}

void CallOrder::EnterCallback(int64_t id) {
  CallOrigins::EnterCallback(id);
  // If this callback is nested in another one, the outer callback may still
  // need the place at its current position. The place then moves only when a
  // collective is started.
  if (++callback_depth > 1 || !CallbackScope::active()) return;
  std::unique_lock lock(mutex_);
  ReservePlaces();
  if (const auto place = PlaceOfThisThread(); place != queue_.end())
    MoveToRunningCallback(place);
  StartReady(lock);
}

void CallOrder::LeaveCallback() {
  --callback_depth;
  const std::scoped_lock lock(mutex_);
  origins_.LeaveCallback();
}

void CallOrder::DropCallback(int64_t id) {
  const std::scoped_lock lock(mutex_);
  origins_.DropCallback(id);
}

// A place never moves forward, because the calls before it may have started.
void CallOrder::MoveToRunningCallback(Queue::iterator place) {
  const int64_t position = origins_.RunningPosition();
  if (position < place->position) return;
  place->position = position;
  queue_.splice(
      std::find_if(place, queue_.end(),
                   [&](const Entry& each) { return each.position > position; }),
      queue_, place);
}

void CallOrder::Recheck() {
  std::unique_lock lock(mutex_);
  StartReady(lock);
}

void CallOrder::FailIfStuck(const Operation& operation,
                            std::chrono::steady_clock::time_point since) {
  if (operation.work() != nullptr || operation.concluded_) return;
  std::unique_lock lock(mutex_);
  if (std::chrono::steady_clock::now() - std::max(since, progress_) >
      operation.group().timeout() + kStuckGrace)
    operation.group().Abort(c10::str(
        operation.call().op,
        " could not start within its timeout, because a future's callback did "
        "not return, or an earlier work on the same memory did not end"));
  StartReady(lock);
}

bool CallOrder::IsInUse(const at::Tensor& tensor) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(in_flight_, [&](const auto& operation) {
    return !operation->concluded_ &&
           std::ranges::any_of(operation->storages_, [&](const auto& storage) {
             return storage.is_alias_of(tensor.storage());
           });
  });
}

void CallOrder::AwaitCollectives(const Group* group) {
  const bool callbacks = !CallbackScope::active();
  const auto since = std::chrono::steady_clock::now();
  // The callbacks of these collectives may start more collectives.
  for (bool waited = true; std::exchange(waited, false);) {
    for (const std::shared_ptr<Operation>& operation : CollectivesOf(group)) {
      if (operation->Await({}, callbacks)) continue;
      waited = true;
      while (!operation->Await(kWaitSlice, callbacks)) {
        CheckSignals();
        FailIfStuck(*operation, since);
      }
    }
  }
}

CallOrder::Operations CallOrder::CollectivesOf(const Group* group) {
  const std::scoped_lock lock(mutex_);
  Operations found;
  for (const std::shared_ptr<Operation>& operation : in_flight_) {
    if ((group == nullptr || &operation->group() == group) &&
        !operation->call().is_transfer)
      found.push_back(operation);
  }
  return found;
}

// C++ code adds callbacks without notice, so every call checks which futures
// have gained one. Another thread may be adding them from front to back, and a
// loop in that direction could find a later one but miss an earlier one.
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

// Whether one of the two writes memory that the other has yet to use.
bool CallOrder::Conflicts(const Operation& earlier, const Operation& later) {
  if (later.call().Uses(earlier.call().written())) return true;
  const bool has_copied_inputs = earlier.staged_ && earlier.work() != nullptr;
  return !has_copied_inputs && earlier.call().Uses(later.call().written());
}

// Whether `later` must wait for `earlier`. Unless they share memory, it never
// waits for the peers of another group or of a transfer, which could deadlock.
bool CallOrder::Blocks(const Entry& earlier, const Operation& later) {
  const Operation& other = *earlier.operation;
  if (earlier.kind != Entry::kCallbacks && other.concluded_) return false;
  const bool same_group = &other.group() == &later.group();
  const bool is_collective = !later.call().is_transfer;
  // The collectives of a group keep their order.
  if (same_group && is_collective && !other.call().is_transfer) return true;
  // Callbacks that are due may start collectives in any group.
  if (earlier.kind == Entry::kCallbacks)
    return is_collective && HasEnded(other);
  // Transfers are matched in the order in which Muster gets them.
  const bool overtakes_transfer =
      same_group && !is_collective && earlier.kind != Entry::kWriteBack &&
      std::string_view(other.call().op) == later.call().op;
  return overtakes_transfer || Conflicts(other, later);
}

bool CallOrder::MustWait(Queue::iterator entry, Operations& to_watch) {
  const Operation& operation = *entry->operation;
  if (operation.group().has_ended()) return false;
  if (std::any_of(queue_.begin(), entry, [&](const Entry& earlier) {
        return Blocks(earlier, operation);
      }))
    return true;
  if (!operation.staged_) return false;
  // Muster orders the works that share memory, but it sees only the copies.
  const size_t before = to_watch.size();
  for (const std::shared_ptr<Operation>& other : in_flight_) {
    if (other->work() != nullptr && !HasEnded(*other) &&
        Conflicts(*other, operation))
      to_watch.push_back(other);
  }
  return to_watch.size() > before;
}

void CallOrder::NoteStart(Queue::iterator entry) {
  Operation& operation = *entry->operation;
  if (operation.call().is_transfer) return;
  const CallOrigins::Path& path = operation.origin_.path;
  // A callback that has returned may have left a collective further back.
  operation.reordered_ =
      origins_.StartCollective(operation.group().history(), path) ||
      std::any_of(std::next(entry), queue_.end(), [&](const Entry& later) {
        return later.kind == Entry::kHeld &&
               &later.operation->group() == &operation.group() &&
               CallOrigins::Precedes(later.operation->origin_.path, path);
      });
}

void CallOrder::StartReady(std::unique_lock<std::mutex>& lock) {
  Operations to_watch;
  for (auto entry = queue_.begin(); entry != queue_.end();) {
    if (entry->kind != Entry::kHeld || MustWait(entry, to_watch)) {
      ++entry;
      continue;
    }
    std::shared_ptr<Operation> operation = **entry->operation->in_flight_;
    NoteStart(entry);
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
    } else if (operation->staged_ && !operation->call().written().empty()) {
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
