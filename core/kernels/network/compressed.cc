// allreduce with a wire_dtype. A worker combines its own ranks in float32 and
// narrows the result, which halves what crosses the network. The partial sums
// between workers are rounded at each step.

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "core/kernels/local/local.h"

namespace muster {
namespace {

absl::Status AllReduceNarrowed(const Operator& op, KeySet keys, Stack& stack) {
  const KernelContext& context = ContextOf(stack);
  const Reduction reduction = Reduction::Of(
      op, stack, context.layout.size() * std::ssize(context.call.operands));
  const FoldOperands ranks(TensorsOf(stack, 0));
  Operand narrow = {nullptr,
                    ranks.count,
                    *context.call.wire_dtype(),
                    Access::kReadWrite,
                    {ranks.count}};
  MUSTER_ASSIGN_OR_RETURN(narrow.data, Scratch(context, narrow.bytes()));

  // An average is divided first, so that no partial sum overflows float16.
  reduction.Run(context, ranks.Into(narrow.data, narrow.dtype));

  Stack between = stack;
  TensorsOf(between, 0) = {{narrow}};
  ScalarOf<ReduceOp>(op, between, 0) = reduction.Between().op;
  MUSTER_RETURN_IF_ERROR(Redispatch(op, keys, between));

  Reduction{ReduceOp::kSum}.Run(context, ranks.From(narrow.data, narrow.dtype));

  return ReturnOutputs(op, stack);
}

const auto kernel = Dispatcher::Global().Register(
    "allreduce", DispatchKey::kCompressed, AllReduceNarrowed, __FILE__);

}  // namespace
}  // namespace muster
