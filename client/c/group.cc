// Buffers, groups and works.

#include "muster/group.h"

#include <climits>
#include <cstdlib>

#include "client/c/boundary.h"
#include "core/base/text.h"
#include "core/message/tensor_message.h"
#include "core/ops/operator.h"

// NOLINTBEGIN(readability-identifier-naming)
struct muster_buffer {
  muster::Tensor tensor;
};

struct muster_group {
  muster::Group group;
  std::vector<int> new_ranks = group.new_ranks();
};
// NOLINTEND(readability-identifier-naming)

namespace muster {
namespace {

static_assert(MUSTER_COMPLEX128 == static_cast<int>(v1::DTYPE_COMPLEX128) &&
              MUSTER_COMPLEX128 == kDTypeCount);
static_assert(MUSTER_PREMUL_SUM == static_cast<int>(v1::REDUCE_OP_PREMUL_SUM) &&
              MUSTER_PREMUL_SUM == kReduceOpCount);

int Narrow(int64_t value) {
  return static_cast<int>(std::clamp<int64_t>(value, INT_MIN, INT_MAX));
}

std::optional<absl::Duration> Timeout(int64_t nanoseconds) {
  return nanoseconds == 0 ? std::nullopt
                          : std::optional(absl::Nanoseconds(nanoseconds));
}

absl::StatusOr<TensorList> ReadTensors(const char* field,
                                       const muster_tensor* tensors,
                                       int64_t count) {
  MUSTER_RETURN_IF_ERROR(CheckList(field, tensors, count));
  TensorList list;
  for (const muster_tensor& tensor : absl::MakeSpan(tensors, count)) {
    MUSTER_ASSIGN_OR_RETURN(
        const DType dtype,
        ReadDType(static_cast<v1::Dtype>(Narrow(tensor.dtype))));
    MUSTER_RETURN_IF_ERROR(CheckList("shape", tensor.shape, tensor.dimensions));
    MUSTER_RETURN_IF_ERROR(
        CountElements(dtype, absl::MakeSpan(tensor.shape, tensor.dimensions))
            .status());
    list.emplace_back(
        tensor.data, dtype,
        Shape(tensor.shape, tensor.shape + tensor.dimensions),
        tensor.strides == nullptr
            ? Shape()
            : Shape(tensor.strides, tensor.strides + tensor.dimensions));
  }
  return list;
}

absl::StatusOr<Work> Submit(const Group& group, const muster_call* given) {
  MUSTER_ASSIGN_OR_RETURN(const muster_call call,
                          ReadSized(given, offsetof(muster_call, origin_id)));
  BoxedOptions options = {.timeout = Timeout(call.timeout),
                          .name = Text(call.name),
                          .origin = {call.origin_id, call.reordered != 0}};
  MUSTER_ASSIGN_OR_RETURN(TensorList inputs,
                          ReadTensors("inputs", call.inputs, call.input_count));
  MUSTER_ASSIGN_OR_RETURN(
      options.outputs, ReadTensors("outputs", call.outputs, call.output_count));
  MUSTER_RETURN_IF_ERROR(
      CheckList("arguments", call.arguments, call.argument_count));
  for (const muster_argument& argument :
       absl::MakeSpan(call.arguments, call.argument_count))
    options.arguments[Text(argument.name)] = argument.value;
  if (call.reduce_op < 0 || call.reduce_op > kReduceOpCount)
    return Invalid("reduce_op ", call.reduce_op, " is unknown");
  if (call.reduce_op != 0)
    options.reduce_op = static_cast<ReduceOp>(call.reduce_op - 1);
  if (call.wire_dtype != 0) {
    MUSTER_ASSIGN_OR_RETURN(
        options.wire_dtype,
        ReadDType(static_cast<v1::Dtype>(Narrow(call.wire_dtype))));
  }
  Work work = group.CallBoxed(
      Text(call.op), std::move(inputs), options,
      {call.file == nullptr ? "" : call.file, Narrow(call.line)});
  if (work.sequence_number() < 0) return work.Exception();
  return work;
}

int64_t Wait(const Work& work, int64_t timeout) {
  if (timeout != 0) work.Wait(WaitLimit(timeout)).IgnoreError();
  return !work.IsCompleted() ? MUSTER_PENDING
         : work.IsSuccess()  ? MUSTER_SUCCEEDED
                             : MUSTER_FAILED;
}

absl::StatusOr<TensorList> ContiguousResult(const Work& work) {
  MUSTER_ASSIGN_OR_RETURN(TensorList tensors, work.Result());
  for (Tensor& tensor : tensors) {
    if (tensor.contiguous()) continue;
    MUSTER_ASSIGN_OR_RETURN(Tensor copy,
                            AllocateHeap(tensor.dtype(), tensor.shape()));
    tensor.Pack(0, tensor.count(), copy.data());
    tensor = std::move(copy);
  }
  return tensors;
}

// A subgroup and a later generation inherit their checks. A caller that asks
// for another check must not be left to believe that it is on.
absl::Status CheckInherited(const muster_join_options& given,
                            const Group& group) {
  const GroupOptions options = group.options();
  const char* missing =
      given.check_finite != 0 && !options.check_finite       ? "check_finite"
      : given.verify_results != 0 && !options.verify_results ? "verify_results"
                                                             : nullptr;
  if (missing == nullptr) return absl::OkStatus();
  return Invalid(missing, " is off in group ", Quoted(group.name()),
                 ", and its subgroups and later generations inherit that; "
                 "turn it on in muster_join");
}

absl::Status Keep(absl::StatusOr<Group> joined, muster_group** group) {
  MUSTER_RETURN_IF_ERROR(joined.status());
  *group = new muster_group{*std::move(joined)};
  return absl::OkStatus();
}

}  // namespace
}  // namespace muster

using muster::Attempt;
using muster::Text;

muster_error* muster_buffer_allocate(int64_t bytes, muster_buffer** buffer) {
  return Attempt([&]() -> absl::Status {
    MUSTER_ASSIGN_OR_RETURN(
        muster::Tensor tensor,
        muster::AllocateShared(muster::DType::kUInt8, {bytes}));
    *buffer = new muster_buffer{std::move(tensor)};
    return absl::OkStatus();
  });
}

void* muster_buffer_data(const muster_buffer* buffer) {
  return buffer->tensor.data();
}

void muster_buffer_free(muster_buffer* buffer) { delete buffer; }

muster_error* muster_join(const muster_join_options* options,
                          muster_group** group) {
  return Attempt([&]() -> absl::Status {
    MUSTER_ASSIGN_OR_RETURN(const muster_join_options given,
                            muster::ReadSized(options));
    muster::JoinOptions join = {
        .job = Text(given.job),
        .worker = Text(given.worker),
        .token = Text(given.token),
        .cancelled = muster::WatchFlag(given.cancelled)};
    if (given.rank != -1) join.rank = muster::Narrow(given.rank);
    if (given.size != -1) join.size = muster::Narrow(given.size);
    if (given.min_size != 0 || given.max_size != 0) {
      muster::Elasticity& sizes = join.elasticity.emplace();
      sizes.min_size = muster::Narrow(given.min_size);
      sizes.max_size = muster::Narrow(given.max_size);
      sizes.last_call =
          muster::Timeout(given.last_call).value_or(sizes.last_call);
    }
    join.group_options.timeout =
        muster::Timeout(given.timeout).value_or(join.group_options.timeout);
    join.join_timeout =
        muster::Timeout(given.join_timeout).value_or(join.join_timeout);
    join.group_options.check_finite = given.check_finite != 0;
    join.group_options.verify_results = given.verify_results != 0;
    return muster::Keep(muster::Join(Text(given.name), join), group);
  });
}

muster_error* muster_subgroup(const muster_group* parent, const int64_t* ranks,
                              int64_t count, const muster_join_options* options,
                              muster_group** group) {
  return Attempt([&]() -> absl::Status {
    MUSTER_ASSIGN_OR_RETURN(const muster_join_options given,
                            muster::ReadSized(options));
    MUSTER_RETURN_IF_ERROR(muster::CheckInherited(given, parent->group));
    MUSTER_RETURN_IF_ERROR(muster::CheckList("ranks", ranks, count));
    std::vector<int> members(count);
    std::transform(ranks, ranks + count, members.begin(), muster::Narrow);
    muster::SubgroupOptions join = {
        .name = Text(given.name),
        .timeout = muster::Timeout(given.timeout),
        .cancelled = muster::WatchFlag(given.cancelled)};
    join.join_timeout =
        muster::Timeout(given.join_timeout).value_or(join.join_timeout);
    return muster::Keep(parent->group.Subgroup(members, join), group);
  });
}

muster_error* muster_reform(const muster_group* group,
                            const muster_join_options* options,
                            muster_group** next) {
  return Attempt([&]() -> absl::Status {
    MUSTER_ASSIGN_OR_RETURN(const muster_join_options given,
                            muster::ReadSized(options));
    MUSTER_RETURN_IF_ERROR(muster::CheckInherited(given, group->group));
    return muster::Keep(
        group->group.Reform({given.lacks_state != 0,
                             muster::Timeout(given.join_timeout),
                             muster::WatchFlag(given.cancelled)}),
        next);
  });
}

muster_error* muster_commit(const muster_group* group, int64_t step,
                            int64_t success, muster_error** why_not,
                            int64_t* should_grow) {
  return Attempt([&]() -> absl::Status {
    MUSTER_ASSIGN_OR_RETURN(const muster::Decision decision,
                            group->group.Commit(step, success != 0));
    *why_not = muster::ToError(decision.why_not);
    *should_grow = decision.should_grow ? 1 : 0;
    return absl::OkStatus();
  });
}

muster_error* muster_group_waiting(const muster_group* group,
                                   int64_t* newcomers) {
  return Attempt([&]() -> absl::Status {
    MUSTER_ASSIGN_OR_RETURN(*newcomers, group->group.Waiting());
    return absl::OkStatus();
  });
}

int64_t muster_group_new_ranks(const muster_group* group,
                               const int32_t** ranks) {
  *ranks = group->new_ranks.data();
  return std::ssize(group->new_ranks);
}

int64_t muster_group_committed_step(const muster_group* group) {
  return group->group.committed_step().value_or(-1);
}

int64_t muster_group_state_lost(const muster_group* group) {
  return group->group.state_lost() ? 1 : 0;
}

void muster_group_mark_restored(const muster_group* group) {
  group->group.MarkRestored();
}

int64_t muster_group_rank(const muster_group* group) {
  return group->group.rank();
}

int64_t muster_group_size(const muster_group* group) {
  return group->group.size();
}

int64_t muster_group_generation(const muster_group* group) {
  return group->group.generation();
}

const char* muster_group_name(const muster_group* group) {
  return group->group.name().c_str();
}

const char* muster_group_coordinator(const muster_group* group) {
  return group->group.coordinator().c_str();
}

const char* muster_group_job(const muster_group* group) {
  return group->group.job().c_str();
}

int64_t muster_group_timeout(const muster_group* group) {
  return absl::ToInt64Nanoseconds(group->group.options().timeout);
}

muster_error* muster_group_set_timeout(const muster_group* group,
                                       int64_t timeout) {
  return Attempt(
      [&] { return group->group.SetTimeout(absl::Nanoseconds(timeout)); });
}

void muster_group_note_exit_error(const muster_group* group,
                                  const char* error) {
  group->group.NoteExitError(Text(error));
}

void muster_group_abort(const muster_group* group, const char* reason) {
  group->group.Abort(Text(reason));
}

void muster_group_leave(const muster_group* group) { group->group.Leave(); }

void muster_group_leave_at_exit(const muster_group* group) {
  on_exit(
      [](int status, void* kept) {
        if (status == 0) static_cast<muster::Group*>(kept)->Leave();
      },
      new muster::Group(group->group));
}

void muster_group_free(muster_group* group) { delete group; }

muster_error* muster_submit(const muster_group* group, const muster_call* call,
                            muster_work** work) {
  return Attempt([&]() -> absl::Status {
    MUSTER_ASSIGN_OR_RETURN(muster::Work started,
                            muster::Submit(group->group, call));
    *work = new muster_work{std::move(started)};
    return absl::OkStatus();
  });
}

muster_error* muster_run(const muster_group* group, const muster_call* call,
                         int64_t timeout, muster_work** work) {
  *work = nullptr;
  return Attempt([&]() -> absl::Status {
    MUSTER_ASSIGN_OR_RETURN(muster::Work started,
                            muster::Submit(group->group, call));
    if (muster::Wait(started, timeout) != MUSTER_SUCCEEDED)
      *work = new muster_work{std::move(started)};
    return absl::OkStatus();
  });
}

int64_t muster_work_wait(const muster_work* work, int64_t timeout) {
  return muster::Wait(work->work, timeout);
}

muster_error* muster_work_error(const muster_work* work) {
  return muster::ToError(work->work.Exception());
}

int64_t muster_work_outputs(muster_work* work, const muster_tensor** outputs) {
  int64_t count = 0;
  muster_error_free(muster_work_result(work, outputs, &count));
  return count;
}

muster_error* muster_work_result(muster_work* work,
                                 const muster_tensor** outputs,
                                 int64_t* count) {
  *outputs = nullptr;
  *count = 0;
  return Attempt([&]() -> absl::Status {
    if (!work->work.IsCompleted())
      return absl::FailedPreconditionError(
          "the work is still pending; wait for it before reading its outputs");
    absl::MutexLock lock(&work->mutex);
    if (!work->tensors.has_value()) {
      MUSTER_ASSIGN_OR_RETURN(work->tensors,
                              muster::ContiguousResult(work->work));
      for (const muster::Tensor& tensor : *work->tensors)
        work->outputs.push_back({tensor.data(), muster::ToProto(tensor.dtype()),
                                 std::ssize(tensor.shape()),
                                 tensor.shape().data()});
    }
    *outputs = work->outputs.data();
    *count = std::ssize(work->outputs);
    return absl::OkStatus();
  });
}

int64_t muster_work_sequence_number(const muster_work* work) {
  return work->work.sequence_number();
}

int64_t muster_work_source_rank(const muster_work* work) {
  return work->work.source_rank().value_or(-1);
}

int64_t muster_work_duration(const muster_work* work) {
  return absl::ToInt64Nanoseconds(
      work->work.duration().value_or(absl::Nanoseconds(-1)));
}

void muster_work_abort(const muster_work* work) { work->work.Abort(); }

void muster_work_expire(const muster_work* work, int64_t timeout) {
  work->work.Expire(absl::Nanoseconds(timeout));
}

void muster_work_free(muster_work* work) { delete work; }
