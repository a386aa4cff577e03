// broadcast and broadcast_coalesced.

#include <utility>

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "core/kernels/local/local.h"
#include "core/ops/rules.h"

namespace muster {
namespace {

// The positions of the scalars.
enum { kRootRank, kRootTensor };

int Root(const Call& call) { return static_cast<int>(call.scalars[kRootRank]); }

// Adds a copy from the only input to each output.
void AddCopies(const FoldOperands& ends, Copies& copies) {
  for (std::byte* output : ends.outputs)
    copies.push_back(
        {ends.inputs[0], output, ends.count * SizeOf(ends.input_type)});
}

absl::Status CopyOne(const Operator& op, KeySet /*keys*/, Stack& stack) {
  Copies copies;
  AddCopies(FoldOperands(TensorsOf(stack, 0)), copies);
  CopyAll(ContextOf(stack), std::move(copies));
  return ReturnOutputs(op, stack);
}

absl::Status CopyEach(const Operator& op, KeySet /*keys*/, Stack& stack) {
  Copies copies;
  for (size_t index = 0; index < ContextOf(stack).call.operands.size(); ++index)
    AddCopies(FoldOperands(TensorsOf(stack, 0), index), copies);
  CopyAll(ContextOf(stack), std::move(copies));
  return ReturnOutputs(op, stack);
}

const Operator& broadcast = Dispatcher::Global().Define({
    .name = "broadcast",
    .summary = "Copies one tensor of the root into all other tensors of all "
               "ranks, which are alike.",
    .tensors = {{"tensors", Access::kReadWrite}},
    .scalars = {RootParameter(),
                {"root_tensor", Operator::ScalarParameter::kInt,
                 "root tensor"}},
    .same_for_all = true,
    .check =
        [](const Call& call, int /*rank*/, int /*size*/) {
          MUSTER_RETURN_IF_ERROR(CheckAlike(call.operands));
          return CheckRootTensor(call.scalars[kRootTensor], call.operands);
        },
    .narrow =
        [](const Call& call, int rank, int index) {
          return rank == Root(call) && index == call.scalars[kRootTensor]
                     ? Access::kRead
                     : Access::kWrite;
        },
    .source_rank = Root,
});

const Operator& coalesced = Dispatcher::Global().Define({
    .name = "broadcast_coalesced",
    .summary = "Copies each tensor of the root into the one at its position on "
               "every other rank.",
    .tensors = {{"tensors", Access::kReadWrite}},
    .scalars = {RootParameter()},
    .coalesced = true,
    .same_for_all = true,
    .narrow =
        [](const Call& call, int rank, int /*index*/) {
          return rank == Root(call) ? Access::kRead : Access::kWrite;
        },
    .source_rank = Root,
});

const auto broadcast_kernel = Dispatcher::Global().Register(
    broadcast.name, DispatchKey::kLocal, CopyOne, __FILE__);
const auto coalesced_kernel = Dispatcher::Global().Register(
    coalesced.name, DispatchKey::kLocal, CopyEach, __FILE__);

}  // namespace
}  // namespace muster
