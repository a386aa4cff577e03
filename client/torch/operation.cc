#include "client/torch/operation.h"

#include <pthread.h>

#include <thread>
#include <utility>

#include "client/torch/call_order.h"

namespace muster::adapter {
namespace {

using c10::ivalue::Future;

// How many callbacks of muster_work_on_done() are yet to return.
std::atomic<int64_t> watchers = 0;
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { watchers = 0; });

// True if the future has callbacks, or is complete and so may be running them.
bool MayRunCallbacks(Future& future);

// torch does not tell whether a future has callbacks. An explicit instantiation
// may name private members, and fails to compile if they are gone.
template <auto kMutex, auto kCallbacks>
struct FutureInternals {
  friend bool MayRunCallbacks(Future& future) {
    const std::scoped_lock lock(future.*kMutex);
    return future.completed() || !(future.*kCallbacks).empty();
  }
};
template struct FutureInternals<&Future::mutex_, &Future::callbacks_>;

// Turns an exception of torch's, such as a failed allocation, into an error.
template <typename Function>
std::optional<Error> Catching(Function function) {
  try {
    return function();
  } catch (const c10::Error& error) {
    return Error{.message = error.what_without_backtrace()};
  } catch (const std::exception& error) {
    return Error{.message = error.what()};
  }
}

}  // namespace

Operation::Operation(std::shared_ptr<Group> group, Call call,
                     std::function<void()> on_end)
    : group_(std::move(group)),
      call_(std::move(call)),
      staged_(TensorCopies::IsNeeded(call_, group_->size())),
      on_end_(std::move(on_end)) {
  // While profiling, the recorded end must be the real end, and not the time of
  // wait().
  watched_ = on_end_ != nullptr;
  for (const Operands* operands : {&call_.inputs, &call_.outputs}) {
    for (const at::Tensor& tensor : operands->tensors) {
      if (tensor.has_storage()) storages_.push_back(tensor.storage());
    }
  }
}

Operation::~Operation() { muster_work_free(work_); }

std::optional<Error> Operation::Submit() {
  if (staged_) copies_.emplace(call_);
  muster_work* work = nullptr;
  std::optional<Error> error = Error::Take(
      call_.Submit(group_->handle(), staged_ ? copies_->inputs() : call_.inputs,
                   staged_ ? copies_->outputs() : call_.outputs, origin_.id,
                   reordered_, &work));
  work_ = work;
  return error;
}

bool Operation::Start() {
  for (const std::shared_ptr<Operation>& each : std::exchange(producers_, {})) {
    if (each->error() != nullptr ||
        (each->work() != nullptr &&
         muster_work_wait(each->work(), 0) == MUSTER_FAILED))
      group_->Abort(c10::str(call_.op, " uses the output of an earlier ",
                             each->call_.op, " that has failed"));
  }
  std::optional<Error> error = Catching([&] { return Submit(); });
  if (error.has_value() && !staged_ && error->code == Error::kInvalidArgument &&
      error->message.find(" overlap") != std::string::npos) {
    staged_ = true;
    return false;
  }
  if (error.has_value()) Conclude(std::move(error));
  std::unique_lock lock(mutex_);
  started_ = true;
  const bool watched = watched_ = watched_ || staged_ || concluded_;
  lock.unlock();
  changed_.notify_all();
  if (watched) StartWatching();
  return true;
}

void Operation::Watch() {
  std::unique_lock lock(mutex_);
  if (std::exchange(watched_, true) || !started_ || concluded_) return;
  lock.unlock();
  StartWatching();
}

void Operation::StartWatching() {
  if (work_ == nullptr) return OnEnded();
  const auto on_done = [](void* argument) {
    auto* self = static_cast<std::shared_ptr<Operation>*>(argument);
    (*self)->OnEnded();
    // This may free tensors, which can need the GIL. Nobody waits for it.
    delete self;
    --watchers;
  };
  ++watchers;
  auto* self = new std::shared_ptr<Operation>(shared_from_this());
  if (const std::optional<Error> error =
          Error::Take(muster_work_on_done(work_, on_done, self))) {
    // Without a thread, nothing could tell the program that the work has ended.
    group_->Abort(error->message);
    muster_work_wait(work_, /*timeout=*/-1);
    on_done(self);
  }
}

void Operation::AwaitWatchers(std::chrono::nanoseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (watchers > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void Operation::OnEnded() {
  if (work_ != nullptr) {
    std::optional<Error> error = Error::Take(muster_work_error(work_));
    if (!error.has_value() && copies_.has_value())
      error =
          Catching([&] { return copies_->WriteBack(work_, group_->size()); });
    Conclude(std::move(error));
  }
  std::unique_lock lock(mutex_);
  if (future_pending_) {
    lock.unlock();
    {
      const CallOrder::CallbackScope scope(*this);
      CompleteFuture(*future_);
    }
    lock.lock();
    future_pending_ = false;
  }
  lock.unlock();
  order_->Remove(*this);
  changed_.notify_all();
}

void Operation::Conclude(std::optional<Error> error) {
  std::unique_lock lock(mutex_);
  if (concluded_) return;
  if (on_end_ != nullptr) on_end_();
  error_ = std::move(error);
  concluded_ = true;
  lock.unlock();
  changed_.notify_all();
}

bool Operation::Await(std::chrono::nanoseconds timeout, bool callbacks) {
  std::unique_lock lock(mutex_);
  const auto wait_for = [&](auto condition) {
    return condition() ||
           (timeout.count() > 0 && changed_.wait_for(lock, timeout, condition));
  };
  if (!wait_for([&] { return concluded_ || (started_ && !staged_); }))
    return false;
  if (!concluded_) {
    lock.unlock();
    if (muster_work_wait(work_, timeout.count()) == MUSTER_PENDING)
      return false;
    Conclude(Error::Take(muster_work_error(work_)));
    lock.lock();
    if (!future_pending_) {
      lock.unlock();
      order_->Remove(*this);
      return true;
    }
  }
  return !callbacks || wait_for([&] { return !future_pending_; });
}

const Error* Operation::error() const {
  const std::scoped_lock lock(mutex_);
  return error_.has_value() ? &*error_ : nullptr;
}

c10::intrusive_ptr<Future> Operation::GetFuture() {
  Await({}, /*callbacks=*/false);
  std::unique_lock lock(mutex_);
  if (future_ != nullptr) return future_;
  future_ = c10::make_intrusive<Future>(c10::ListType::ofTensors());
  if (concluded_) {
    CompleteFuture(*future_);
    return future_;
  }
  future_pending_ = true;
  const bool start = !std::exchange(watched_, true) && started_;
  lock.unlock();
  order_->AddFuture(*this);
  if (start) StartWatching();
  return future_;
}

void Operation::CompleteFuture(Future& future) const {
  if (error_.has_value()) return future.setError(error_->ToException());
  future.markCompleted(call_.results());
}

bool Operation::HasCallbacks() const {
  const std::scoped_lock lock(mutex_);
  return future_pending_ && MayRunCallbacks(*future_);
}

}  // namespace muster::adapter
