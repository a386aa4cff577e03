#include "client/torch/backend.h"

#include <ATen/record_function.h>

#include <algorithm>
#include <utility>

#include "client/torch/call_order.h"
#include "client/torch/ddp_buckets.h"

namespace muster::adapter {
namespace {

using c10d::OpType;
using WorkPtr = Backend::WorkPtr;

thread_local std::string next_allreduce_name;

const Tensors& One(const Tensors& tensors) {
  TORCH_CHECK_VALUE(tensors.size() == 1, "the call takes one tensor, not ",
                    tensors.size());
  return tensors;
}

Tensors Flatten(const std::vector<Tensors>& lists) {
  Tensors all;
  for (const Tensors& list : lists)
    all.insert(all.end(), list.begin(), list.end());
  return all;
}

muster_argument Argument(const char* name, int64_t value) {
  return {name, static_cast<double>(value)};
}

Call Reducing(Call call, const c10d::ReduceOp& op) {
  static_assert(MUSTER_SUM + int{c10d::ReduceOp::PREMUL_SUM} ==
                MUSTER_PREMUL_SUM);
  call.reduce_op = MUSTER_SUM + int{op.op_};
  if (call.reduce_op == MUSTER_PREMUL_SUM) {
    TORCH_CHECK_VALUE(op.supplement_ != nullptr, "PREMUL_SUM needs a factor");
    const auto& factor =
        static_cast<const c10d::NCCLPreMulSumSupplement&>(*op.supplement_);
    call.arguments.push_back(
        {"factor", factor.tensor_factor.defined()
                       ? factor.tensor_factor.item<double>()
                       : factor.double_factor});
  }
  return call;
}

Operands ByRows(const at::Tensor& tensor, const std::vector<int64_t>& rows,
                int ranks) {
  TORCH_CHECK_VALUE(tensor.dim() > 0,
                    "a scalar has no rows to split among the ranks");
  TORCH_CHECK_VALUE(!rows.empty() || tensor.size(0) % ranks == 0,
                    tensor.size(0), " rows cannot be split into ", ranks,
                    " equal parts");
  return {
      {tensor}, rows.empty() ? Operands::kEqualParts : Operands::kRows, rows};
}

}  // namespace

Backend::Backend(std::shared_ptr<Group> group, bool replaces_gloo)
    : c10d::Backend(group->rank(), group->size()),
      group_(std::move(group)),
      replaces_gloo_(replaces_gloo) {
  static const auto* const gloo_options = new std::vector<int>(256, 2);
  gloo_members_.fill(gloo_options->data());
}

c10::intrusive_ptr<Work> Backend::Start(Call call, OpType type,
                                        const char* title,
                                        std::chrono::milliseconds timeout) {
  TORCH_CHECK(is_configured_,
              "this group was made with enable_reconfigure=True, so call "
              "reconfigure before its first collective");
  call.Check(size_);
  call.site = FindCallSite();
  // Work::Await() times transfers.
  if (call.is_transfer) timeout = kLongestTimeout;
  call.timeout = timeout == c10d::kUnsetTimeout ? group_->own_timeout()
                                                : ClampTimeout(timeout).count();
  const uint64_t counts = call.is_transfer ? 0 : 1;
  auto work = c10::make_intrusive<Work>(
      group_, std::move(call), type,
      at::hasCallbacks() ? c10::str(replaces_gloo_ ? "gloo:" : "muster:", title)
                         : "",
      collectives_ + counts);
  collectives_ += counts;
  return work;
}

template <typename CallOptions>
c10::intrusive_ptr<Work> Backend::Start(Call call, OpType type,
                                        const char* title,
                                        const CallOptions& options) {
  auto work = Start(std::move(call), type, title, options.timeout);
  if (!options.asyncOp) work->AwaitBriefly();
  return work;
}

// The group.

void Backend::waitForPendingWorks() {
  CallOrder::Global().AwaitCollectives(group_.get());
}

void Backend::abort() {
  group_->MarkDestroyed();
  group_->Abort("the process group was aborted");
  group_->Leave();
  CallOrder::Global().Recheck();
}

void Backend::shutdown() {
  // Programs destroy the world in a `finally` block, on their way out.
  if (const std::string error =
          Group::World() == group_ ? DescribeActiveException() : "";
      !error.empty())
    muster_group_note_exit_error(group_->handle(), error.c_str());
  waitForPendingWorks();
  group_->MarkDestroyed();
  // Gloo works for as long as it is referred to, and programs rely on that: DDP
  // broadcasts its buffers when a model is evaluated after the clean-up.
  if (!replaces_gloo_) group_->Leave();
}

#if MUSTER_TORCH_VERSION >= 209
c10::intrusive_ptr<c10d::Backend::Options> Backend::getBackendOptions() {
  // torch changes the object that it gets when it splits a group.
  return c10::make_intrusive<Options>(
      "muster",
      std::chrono::duration_cast<std::chrono::milliseconds>(group_->timeout()));
}

void Backend::setTimeout(std::chrono::milliseconds timeout) {
  group_->SetTimeout(timeout);
}

c10::intrusive_ptr<c10d::Backend> Backend::split(
    const c10::intrusive_ptr<c10d::Store>& /*store*/,
    const std::vector<int>& ranks, const c10::intrusive_ptr<Options>& options) {
  if (std::ranges::count(ranks, rank_) == 0) return nullptr;
  const WithoutGil released;
  return c10::make_intrusive<Backend>(
      group_->Subgroup({ranks.begin(), ranks.end()}, options->timeout),
      replaces_gloo_);
}
#endif

// Collectives that work in place.

void Backend::NameNextAllReduce(std::string name) {
  next_allreduce_name = std::move(name);
}

WorkPtr Backend::allreduce(Tensors& tensors,
                           const c10d::AllreduceOptions& options) {
  if (options.asyncOp && tensors.size() == 1) ShareIfDdpBucket(tensors[0]);
  const bool sparse = !tensors.empty() && tensors[0].is_sparse();
  return Start(Reducing({.op = sparse ? "sparse_allreduce" : "allreduce",
                         .inputs = {sparse ? One(tensors) : tensors},
                         .writes_inputs = true,
                         .name = std::exchange(next_allreduce_name, {})},
                        options.reduceOp),
               OpType::ALLREDUCE, sparse ? "sparse_all_reduce" : "all_reduce",
               options);
}

WorkPtr Backend::allreduce_sparse(Tensors& tensors,
                                  const c10d::AllreduceOptions& options) {
  return allreduce(tensors, options);
}

WorkPtr Backend::allreduce_coalesced(
    Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) {
  return Start(Reducing({.op = "allreduce_coalesced",
                         .inputs = {tensors},
                         .writes_inputs = true},
                        options.reduceOp),
               OpType::ALLREDUCE_COALESCED, "all_reduce", options);
}

WorkPtr Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  return Start(
      Reducing({.op = "reduce",
                .inputs = {tensors},
                .writes_inputs = options.rootRank == rank_,
                .arguments = {Argument("root_rank", options.rootRank),
                              Argument("root_tensor", options.rootTensor)}},
               options.reduceOp),
      OpType::REDUCE, "reduce", options);
}

WorkPtr Backend::broadcast(Tensors& tensors,
                           const c10d::BroadcastOptions& options) {
  // torch's manual asks only for the same number of elements on all ranks.
  return Start(
      {.op = "broadcast",
       .inputs = {tensors, replaces_gloo_ ? Operands::kFlat : Operands::kWhole},
       .writes_inputs = options.rootRank != rank_ || tensors.size() > 1,
       .arguments = {Argument("root_rank", options.rootRank),
                     Argument("root_tensor", options.rootTensor)}},
      OpType::BROADCAST, "broadcast", options);
}

// Collectives with outputs.

WorkPtr Backend::allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                           const c10d::AllgatherOptions& options) {
  return Start({.op = "allgather",
                .inputs = {One(inputs)},
                .outputs = {Flatten(outputs)}},
               OpType::ALLGATHER, "all_gather", options);
}

WorkPtr Backend::allgather_coalesced(std::vector<Tensors>& outputs,
                                     Tensors& inputs,
                                     const c10d::AllgatherOptions& options) {
  Tensors by_input;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const Tensors& of_rank : outputs) {
      TORCH_CHECK_VALUE(of_rank.size() == inputs.size(),
                        "each rank's list of outputs must have ", inputs.size(),
                        " tensors");
      by_input.push_back(of_rank[i]);
    }
  }
  return Start(
      {.op = "allgather", .inputs = {inputs}, .outputs = {std::move(by_input)}},
      OpType::ALLGATHER_COALESCED, "all_gather", options);
}

WorkPtr Backend::MUSTER_ALL_GATHER_SINGLE(
    at::Tensor& output, at::Tensor& input,
    const c10d::AllgatherOptions& options) {
  return Start({.op = "allgather",
                .inputs = {{input}},
                .outputs = {{output}, Operands::kEqualParts}},
               OpType::_ALLGATHER_BASE, "all_gather", options);
}

WorkPtr Backend::MUSTER_ALL_GATHER_SINGLE_COALESCED(
    Tensors& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) {
  return Start({.op = "allgather",
                .inputs = {inputs},
                .outputs = {outputs, Operands::kEqualParts}},
               OpType::COALESCED, "all_gather", options);
}

WorkPtr Backend::gather(std::vector<Tensors>& outputs, Tensors& inputs,
                        const c10d::GatherOptions& options) {
  return Start({.op = "gather",
                .inputs = {inputs},
                .outputs = {Flatten(outputs)},
                .arguments = {Argument("root_rank", options.rootRank)}},
               OpType::GATHER, "gather", options);
}

#if MUSTER_TORCH_VERSION >= 214
WorkPtr Backend::gather_single(at::Tensor& output, at::Tensor& input,
                               const c10d::GatherOptions& options) {
  return Start(
      {.op = "gather",
       .inputs = {{input}},
       .outputs = {options.rootRank == rank_ ? Tensors{output} : Tensors(),
                   Operands::kEqualParts},
       .arguments = {Argument("root_rank", options.rootRank)}},
      OpType::GATHER, "gather", options);
}
#endif

WorkPtr Backend::scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                         const c10d::ScatterOptions& options) {
  return Start({.op = "scatter",
                .inputs = {Flatten(inputs)},
                .outputs = {One(outputs)},
                .arguments = {Argument("root_rank", options.rootRank)}},
               OpType::SCATTER, "scatter", options);
}

WorkPtr Backend::reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                                const c10d::ReduceScatterOptions& options) {
  return Start(Reducing({.op = "reduce_scatter",
                         .inputs = {Flatten(inputs)},
                         .outputs = {outputs}},
                        options.reduceOp),
               OpType::REDUCE_SCATTER, "reduce_scatter", options);
}

WorkPtr Backend::MUSTER_REDUCE_SCATTER_SINGLE(
    at::Tensor& output, at::Tensor& input,
    const c10d::ReduceScatterOptions& options) {
  Tensors outputs = {output};
  Tensors inputs = {input};
  return MUSTER_REDUCE_SCATTER_SINGLE_COALESCED(outputs, inputs, options);
}

WorkPtr Backend::MUSTER_REDUCE_SCATTER_SINGLE_COALESCED(
    Tensors& outputs, Tensors& inputs,
    const c10d::ReduceScatterOptions& options) {
  return Start(Reducing({.op = "reduce_scatter",
                         .inputs = {inputs, Operands::kEqualParts},
                         .outputs = {outputs}},
                        options.reduceOp),
               OpType::_REDUCE_SCATTER_BASE, "reduce_scatter", options);
}

WorkPtr Backend::alltoall(Tensors& outputs, Tensors& inputs,
                          const c10d::AllToAllOptions& options) {
  return Start({.op = "alltoall", .inputs = {inputs}, .outputs = {outputs}},
               OpType::ALLTOALL, "all_to_all", options);
}

WorkPtr Backend::MUSTER_ALL_TO_ALL_SINGLE(
    at::Tensor& output, at::Tensor& input, std::vector<int64_t>& output_rows,
    std::vector<int64_t>& input_rows, const c10d::AllToAllOptions& options) {
  return Start({.op = "alltoall",
                .inputs = ByRows(input, input_rows, size_),
                .outputs = ByRows(output, output_rows, size_)},
               OpType::ALLTOALL_BASE, "all_to_all", options);
}

// Barriers.

WorkPtr Backend::barrier(const c10d::BarrierOptions& options) {
  return Start({.op = "barrier"}, OpType::BARRIER, "barrier", options);
}

// Every Muster barrier already names all absent ranks, on every rank. This
// method adds the phrases by which programs recognize Gloo's errors.
void Backend::monitoredBarrier(const c10d::BarrierOptions& options,
                               bool /*wait_all_ranks*/) {
  const c10::intrusive_ptr<Work> work =
      Start({.op = "barrier"}, OpType::BARRIER, "barrier", options);
  const Error* cause = work->Await();
  if (cause == nullptr) return;
  Error error = *cause;
  error.message = c10::str(
      error.code == Error::kDeadlineExceeded
          ? c10::str("Rank ", rank_, " timed out in monitoredBarrier. ")
          : "",
      error.at_fault.size() > 1 ? "Ranks " : "Rank ",
      c10::Join(", ", error.at_fault), " failed to pass monitoredBarrier. ",
      error.message);
  if (replaces_gloo_ && rank_ != 0)
    error.message +=
        c10::str("\nGloo always reports this through rank 0, as: Rank ", rank_,
                 " successfully reached monitoredBarrier, but received errors "
                 "while waiting for send/recv from rank 0");
  error.Throw();
}

// Transfers.

WorkPtr Backend::send(Tensors& tensors, int destination, int tag) {
  return Start({.op = "send",
                .inputs = {One(tensors)},
                .is_transfer = true,
                .arguments = {Argument("destination_rank", destination),
                              Argument("tag", tag)}},
               OpType::SEND, "send");
}

WorkPtr Backend::recv(Tensors& tensors, int source, int tag) {
  const bool any = source == -1;
  return Start(
      {.op = "recv",
       .outputs = {One(tensors)},
       .is_transfer = true,
       .arguments = {Argument("source_rank", source), Argument("tag", tag)}},
      any ? OpType::RECVANYSOURCE : OpType::RECV,
      any ? "recvAnySource" : "recv");
}

WorkPtr Backend::recvAnysource(Tensors& tensors, int tag) {
  return recv(tensors, -1, tag);
}

}  // namespace muster::adapter
