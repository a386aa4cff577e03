// allreduce, allreduce_coalesced and reduce.

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "core/kernels/local/local.h"
#include "core/ops/rules.h"

namespace muster {
namespace {

// The positions of reduce's scalars, after the reduce op and its factor.
enum { kRootRank = 2, kRootTensor };

absl::Status CheckAllReduce(const Call& call, int /*rank*/, int /*size*/) {
  MUSTER_RETURN_IF_ERROR(CheckAlike(call.operands));
  const std::optional<DType> wire = call.wire_dtype();
  if (wire.has_value() &&
      (call.operands[0].dtype != DType::kFloat32 ||
       (wire != DType::kFloat16 && wire != DType::kBFloat16))) {
    return Invalid("wire_dtype ", NameOf(*wire), " has no meaning for ",
                   NameOf(call.operands[0].dtype),
                   ": only float32 is compressed, to float16 or bfloat16");
  }
  return CheckReduction(call);
}

absl::Status CheckReduce(const Call& call, int rank, int size) {
  MUSTER_RETURN_IF_ERROR(CheckAllReduce(call, rank, size));
  return CheckRootTensor(call.scalars[kRootTensor], call.operands);
}

Access OnlyRootIsWritten(const Call& call, int rank, int index) {
  return rank == call.scalars[kRootRank] && index == call.scalars[kRootTensor]
             ? Access::kReadWrite
             : Access::kRead;
}

// Folds the readable operands into the writable ones. allreduce and reduce
// differ only in which operands are writable, so they share this kernel. The
// hierarchical kernels also use it, to compute a partial result and to copy the
// total to the ranks.
absl::Status FoldAll(const Operator& op, KeySet /*keys*/, Stack& stack) {
  const KernelContext& context = ContextOf(stack);
  Reduction::Of(op, stack,
                context.layout.size() * std::ssize(context.call.operands))
      .Run(context, FoldOperands(TensorsOf(stack, 0)));
  return ReturnOutputs(op, stack);
}

absl::Status FoldEach(const Operator& op, KeySet /*keys*/, Stack& stack) {
  const KernelContext& context = ContextOf(stack);
  const Reduction reduction = Reduction::Of(op, stack, context.layout.size());
  for (size_t index = 0; index < context.call.operands.size(); ++index)
    reduction.Run(context, FoldOperands(TensorsOf(stack, 0), index));
  return ReturnOutputs(op, stack);
}

using Scalar = Operator::ScalarParameter;

const Operator& all_reduce = Dispatcher::Global().Define({
    .name = "allreduce",
    .summary = "Combines all tensors of all ranks, which are alike, and writes "
               "the result into each.",
    .tensors = {{"tensors", Access::kReadWrite}},
    .scalars = {ReduceOpParameter(),
                FactorParameter(),
                {"wire_dtype", Scalar::kWireDType, "compressed to"}},
    .same_for_all = true,
    .check = CheckAllReduce,
});

const Operator& coalesced = Dispatcher::Global().Define({
    .name = "allreduce_coalesced",
    .summary =
        "Combines each tensor with those at its position on the other ranks.",
    .tensors = {{"tensors", Access::kReadWrite}},
    .scalars = {ReduceOpParameter(), FactorParameter()},
    .coalesced = true,
    .same_for_all = true,
    .check = [](const Call& call, int /*rank*/,
                int /*size*/) { return CheckReduction(call); },
});

const Operator& reduce = Dispatcher::Global().Define({
    .name = "reduce",
    .summary = "Combines all tensors of all ranks, which are alike, into one "
               "tensor of the root.",
    .tensors = {{"tensors", Access::kReadWrite}},
    .scalars = {ReduceOpParameter(),
                FactorParameter(),
                RootParameter(),
                {"root_tensor", Scalar::kInt, "root tensor"}},
    .check = CheckReduce,
    .narrow = OnlyRootIsWritten,
});

const auto all_reduce_kernel = Dispatcher::Global().Register(
    all_reduce.name, DispatchKey::kLocal, FoldAll, __FILE__);
const auto coalesced_kernel = Dispatcher::Global().Register(
    coalesced.name, DispatchKey::kLocal, FoldEach, __FILE__);
const auto reduce_kernel = Dispatcher::Global().Register(
    reduce.name, DispatchKey::kLocal, FoldAll, __FILE__);

}  // namespace
}  // namespace muster
