#include "client/torch/work.h"

#include <ATen/record_function.h>

#include <algorithm>
#include <utility>

#include "client/torch/call_order.h"

namespace muster::adapter {
namespace {

// As with Gloo, a work is complete once its future's callbacks have returned.
// Those callbacks themselves must not wait for that.
bool IncludesCallbacks() { return !CallOrder::CallbackScope::active(); }

const Tensors& ProfiledTensors(const Call& call) {
  return call.inputs.tensors.empty() ? call.outputs.tensors
                                     : call.inputs.tensors;
}

}  // namespace

Work::Work(const std::shared_ptr<Group>& group, Call call, c10d::OpType type,
           const std::string& profiler_title, uint64_t sequence_number)
    : c10d::Work(group->rank(), type,
                 profiler_title.empty() ? nullptr : profiler_title.c_str(),
                 profiler_title.empty() ? std::nullopt
                                        : std::optional(ProfiledTensors(call))),
      operation_(std::make_shared<Operation>(
          group, std::move(call), std::move(recordFunctionEndCallback_))),
      sequence_number_(sequence_number) {
  CallOrder::Global().Add(operation_);
  if (const Error* error = operation_->error();
      error != nullptr && operation_->work() == nullptr)
    error->Throw();
}

Work::~Work() {
  if (!operation_->Await({}, /*callbacks=*/false)) operation_->Watch();
}

bool Work::isCompleted() { return operation_->Await({}, IncludesCallbacks()); }

bool Work::isSuccess() const { return exception() == nullptr; }

std::exception_ptr Work::exception() const {
  operation_->Await({}, /*callbacks=*/false);
  const Error* error = operation_->error();
  return error == nullptr ? nullptr : error->ToException();
}

const Error* Work::Await(std::chrono::milliseconds timeout) const {
  using Clock = std::chrono::steady_clock;
  const bool is_transfer = operation_->call().is_transfer;
  // A transfer's timeout runs only during this wait. Muster itself enforces the
  // timeouts of collectives.
  const std::chrono::nanoseconds limit =
      timeout != kNoTimeout ? ClampTimeout(timeout)
      : is_transfer         ? operation_->group().timeout()
                            : kLongestTimeout;
  const Clock::time_point began = Clock::now();
  const Clock::time_point deadline = began + limit;
  bool expired = false;
  for (auto slice = std::min(limit, kWaitSlice);
       !operation_->Await(slice, IncludesCallbacks());) {
    CheckSignals();
    CallOrder::Global().FailIfStuck(*operation_, began);
    const std::chrono::nanoseconds left = deadline - Clock::now();
    slice = left.count() > 0 ? std::min(left, kWaitSlice) : kWaitSlice;
    if (left.count() > 0) continue;
    if (timeout != kNoTimeout)
      Error{
          Error::kDeadlineExceeded,
          c10::str(operation_->call().op, " is still pending after a wait of ",
                   timeout.count(), "ms")}
          .Throw();
    if (operation_->work() != nullptr && !std::exchange(expired, true))
      muster_work_expire(operation_->work(), limit.count());
  }
  return operation_->error();
}

void Work::AwaitBriefly() const {
  operation_->Await(std::chrono::milliseconds(1), /*callbacks=*/false);
}

bool Work::wait(std::chrono::milliseconds timeout) {
  if (const Error* error = Await(timeout)) error->Throw();
  synchronize();
  return true;
}

// For the methods that Python calls with the GIL.
const Operation& Work::AwaitSuccess() const {
  if (!operation_->Await({}, /*callbacks=*/false)) {
    const WithoutGil released;
    Await();
  }
  if (const Error* error = operation_->error()) error->Throw();
  return *operation_;
}

int Work::sourceRank() const {
  const int64_t rank = muster_work_source_rank(AwaitSuccess().work());
  TORCH_CHECK(rank >= 0, "a work of ", operation_->call().op,
              " has no source rank");
  return static_cast<int>(rank);
}

std::vector<at::Tensor> Work::result() {
  return AwaitSuccess().call().results();
}

float Work::getDuration() const {
  const std::chrono::nanoseconds duration(
      muster_work_duration(AwaitSuccess().work()));
  return std::chrono::duration<float, std::milli>(duration).count();
}

void Work::abort() {
  if (const muster_work* work = operation_->work()) {
    muster_work_abort(work);
  } else {
    operation_->group().Abort("a work was aborted");
    CallOrder::Global().Recheck();
  }
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture() {
  // The callbacks that a callback adds then run at once, in its own place in
  // the order of calls.
  if (CallOrder::CallbackScope::active() && !operation_->call().is_transfer) {
    const WithoutGil released;
    Await();
  }
  return operation_->GetFuture();
}

}  // namespace muster::adapter
