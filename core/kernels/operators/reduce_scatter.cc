// reduce_scatter.

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "core/kernels/local/local.h"
#include "core/ops/rules.h"

namespace muster {
namespace {

absl::Status Check(const Call& call, int /*rank*/, int size) {
  const size_t inputs = call.list_sizes[kInputs];
  if (inputs == 0 || inputs % size != 0)
    return Invalid("inputs has ", inputs,
                   " tensors, but must have one for each of the ", size,
                   " ranks, or a multiple of that number");
  return CheckReduction(call);
}

absl::Status FoldOwnParts(const Operator& op, KeySet /*keys*/, Stack& stack) {
  const KernelContext& context = ContextOf(stack);
  const Reduction reduction = Reduction::Of(op, stack, context.layout.size());
  for (const int rank : context.layout.local_ranks()) {
    const OperandList& outputs = TensorsOf(stack, kOutputs)[rank];
    for (size_t index = 0; index < outputs.size(); ++index) {
      FoldOperands ends(TensorsOf(stack, kInputs),
                        index * context.layout.size() + rank);
      ends.Add(outputs[index]);
      reduction.Run(context, ends);
    }
  }
  return ReturnOutputs(op, stack);
}

const Operator& reduce_scatter = Dispatcher::Global().Define({
    .name = "reduce_scatter",
    .summary =
        "Combines input i * size + r of all ranks into output i of rank r.",
    .tensors = {{"inputs", Access::kRead},
                {"outputs", Access::kWrite, /*uneven=*/true}},
    .scalars = {ReduceOpParameter(), FactorParameter()},
    .check = Check,
    .routes = {
        .outputs =
            [](const Call& call, int size, int /*rank*/) {
              return static_cast<int>(call.list_sizes[kInputs]) / size;
            },
        .source =
            [](const Call& /*call*/, int size, Endpoint output) {
              return Endpoint{output.rank, output.index * size + output.rank};
            }},
});
const auto kernel = Dispatcher::Global().Register(
    reduce_scatter.name, DispatchKey::kLocal, FoldOwnParts, __FILE__);

}  // namespace
}  // namespace muster
