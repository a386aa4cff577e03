// broadcast. Each rank brings one or more tensors that are alike, and one of
// the root's is copied into all others.

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "core/kernels/local.h"

namespace muster {
namespace {

// The positions of the scalars.
enum { kRootRank, kRootTensor };

absl::Status Check(const Call& call, int /*size*/) {
  MUSTER_RETURN_IF_ERROR(CheckAlike(call.operands));
  return CheckRootTensor(call.scalars[kRootTensor], call.operands);
}

Access OnlyRootIsRead(const Call& call, int rank, int index) {
  return rank == call.scalars[kRootRank] && index == call.scalars[kRootTensor]
             ? Access::kRead
             : Access::kWrite;
}

// Copies the one operand that may be read into the others.
absl::Status CopyFromRoot(const Operator& op, KeySet /*keys*/, Stack& stack) {
  const Ends ends(TensorsOf(stack, 0));
  ForEachBlock(TeamOf(stack), ends.count * SizeOf(ends.input_type),
               1 + std::ssize(ends.outputs), [&](int64_t first, int64_t count) {
                 for (std::byte* output : ends.outputs)
                   CopyRange(ends.inputs[0], output, first, count);
               });
  ReturnOutputs(op, stack);
  return absl::OkStatus();
}

using Scalar = Operator::ScalarParameter;

const Operator& broadcast = Dispatcher::Global().Define({
    .name = "broadcast",
    .tensors = {{"tensors", Access::kReadWrite}},
    .scalars = {{"root_rank", Scalar::kRank, "root"},
                {"root_tensor", Scalar::kInt, "root tensor"}},
    .check = Check,
    .narrow = OnlyRootIsRead,
    .source_rank =
        [](const Call& call) {
          return static_cast<int>(call.scalars[kRootRank]);
        },
});

const auto kernel = Dispatcher::Global().Register(
    broadcast.name, DispatchKey::kLocal, CopyFromRoot, __FILE__);

}  // namespace
}  // namespace muster
