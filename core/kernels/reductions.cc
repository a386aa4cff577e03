// allreduce and reduce. Each rank brings one or more tensors that are alike,
// and all of them, of all ranks, are combined element by element.

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "core/kernels/fold.h"
#include "core/kernels/local.h"

namespace muster {
namespace {

// The positions of the scalars.
enum { kOp, kRootRank, kRootTensor };

absl::Status CheckAllReduce(const Call& call, int /*size*/) {
  MUSTER_RETURN_IF_ERROR(CheckAlike(call.operands));
  return CheckReducible(call.operands[0].dtype,
                        static_cast<ReduceOp>(call.scalars[kOp]));
}

absl::Status CheckReduce(const Call& call, int size) {
  MUSTER_RETURN_IF_ERROR(CheckAllReduce(call, size));
  return CheckRootTensor(call.scalars[kRootTensor], call.operands);
}

Access OnlyRootIsWritten(const Call& call, int rank, int index) {
  return rank == call.scalars[kRootRank] && index == call.scalars[kRootTensor]
             ? Access::kReadWrite
             : Access::kRead;
}

// Folds the operands that may be read into those that may be written. That is
// all that sets the two operators apart, and it lets the hierarchical kernels
// use this one for a partial result and for spreading the total.
absl::Status FoldOperands(const Operator& op, KeySet /*keys*/, Stack& stack) {
  const Team& team = TeamOf(stack);
  const Ends ends(TensorsOf(stack, 0));
  const int64_t contributions =
      team.layout.size() * std::ssize(team.call.operands);
  const Fold fold = {std::get<ReduceOp>(stack[2 + kOp]),
                     ends.input_type,
                     ends.output_type,
                     ends.inputs,
                     ends.outputs,
                     contributions};
  if (!ends.outputs.empty()) {
    const int64_t weight = SizeOf(ends.input_type) *
                           (std::ssize(ends.inputs) + std::ssize(ends.outputs));
    ForEachBlock(team, ends.count, weight,
                 [&](int64_t first, int64_t count) { fold.Run(first, count); });
  }
  ReturnOutputs(op, stack);
  return absl::OkStatus();
}

using Scalar = Operator::ScalarParameter;

const Operator& all_reduce = Dispatcher::Global().Define({
    .name = "allreduce",
    .tensors = {{"tensors", Access::kReadWrite}},
    .scalars = {{"reduce_op", Scalar::kReduceOp}},
    .check = CheckAllReduce,
});

const Operator& reduce = Dispatcher::Global().Define({
    .name = "reduce",
    .tensors = {{"tensors", Access::kReadWrite}},
    .scalars = {{"reduce_op", Scalar::kReduceOp},
                {"root_rank", Scalar::kRank, "root"},
                {"root_tensor", Scalar::kInt, "root tensor"}},
    .check = CheckReduce,
    .narrow = OnlyRootIsWritten,
});

const auto all_reduce_kernel = Dispatcher::Global().Register(
    all_reduce.name, DispatchKey::kLocal, FoldOperands, __FILE__);
const auto reduce_kernel = Dispatcher::Global().Register(
    reduce.name, DispatchKey::kLocal, FoldOperands, __FILE__);

}  // namespace
}  // namespace muster
