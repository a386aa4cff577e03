// allgather. Each rank brings one input, and gets rank r's in its output r.

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "core/kernels/local.h"

namespace muster {
namespace {

// The positions of the tensor parameters.
enum { kInput, kOutputs };

absl::Status Check(const Call& call, int size) {
  if (call.list_sizes[kInput] != 1 ||
      std::ssize(call.tensors(kOutputs)) != size) {
    return Invalid("it takes 1 input and ", size,
                   " outputs, one for each rank, but got ",
                   call.list_sizes[kInput], " and ", call.list_sizes[kOutputs]);
  }
  const Operand& input = call.tensors(kInput)[0];
  for (const Operand& output : call.tensors(kOutputs)) {
    if (output.dtype != input.dtype || output.count != input.count) {
      return Invalid("an output of ",
                     DescribeTensor(output.dtype, output.shape),
                     " does not fit the input of ",
                     DescribeTensor(input.dtype, input.shape));
    }
  }
  return absl::OkStatus();
}

absl::Status CopyToAll(const Operator& op, KeySet /*keys*/, Stack& stack) {
  const Ends sources(TensorsOf(stack, kInput));
  // Each local rank's outputs follow those of the one before.
  const Ends targets(TensorsOf(stack, kOutputs));
  const size_t ranks = sources.inputs.size();
  ForEachBlock(TeamOf(stack), sources.count * SizeOf(sources.input_type),
               std::ssize(sources.inputs) + std::ssize(targets.outputs),
               [&](int64_t first, int64_t count) {
                 for (size_t i = 0; i < targets.outputs.size(); ++i)
                   CopyRange(sources.inputs[i % ranks], targets.outputs[i],
                             first, count);
               });
  ReturnOutputs(op, stack);
  return absl::OkStatus();
}

const Operator& all_gather = Dispatcher::Global().Define({
    .name = "allgather",
    .tensors = {{"input", Access::kRead}, {"outputs", Access::kWrite}},
    .check = Check,
});

const auto kernel = Dispatcher::Global().Register(
    all_gather.name, DispatchKey::kLocal, CopyToAll, __FILE__);

}  // namespace
}  // namespace muster
