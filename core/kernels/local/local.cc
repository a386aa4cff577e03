#include "core/kernels/local/local.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/bytes.h"
#include "core/base/status.h"

namespace muster {
namespace {

// Below this size, one core finishes before another core could start helping.
constexpr int64_t kMinParallelBytes = int64_t{512} << 10;
// The unit of parallel work. It is small enough to stay in a core's cache, and
// to keep cores from waiting long for the last block.
constexpr int64_t kBlockBytes = int64_t{128} << 10;
// A copy is cut into multiples of this, however many targets its source has.
constexpr int64_t kMinRunBytes = int64_t{16} << 10;

// Performs part of each copy: at most `count` bytes, starting at byte `first`.
void CopyRange(const KernelContext& context, absl::Span<const Copy> copies,
               int64_t first, int64_t count) {
  for (const Copy& copy : copies) {
    if (copy.from != copy.to && first < copy.bytes)
      context.copy(copy.to + first, copy.from + first,
                   std::min(count, copy.bytes - first));
  }
}

}  // namespace

FoldOperands::FoldOperands(const RankOperands& tensors) {
  for (const OperandList& list : tensors) {
    for (const Operand& operand : list) Add(operand);
  }
}

FoldOperands::FoldOperands(const RankOperands& tensors, size_t index) {
  for (const OperandList& list : tensors) {
    if (index < list.size()) Add(list[index]);
  }
}

void FoldOperands::Add(const Operand& operand) {
  count = operand.count;
  if (Reads(operand.access)) {
    inputs.push_back(operand.data);
    input_type = operand.dtype;
  }
  if (Writes(operand.access)) {
    outputs.push_back(operand.data);
    output_type = operand.dtype;
  }
}

FoldOperands FoldOperands::Into(std::byte* array, DType dtype) const {
  FoldOperands ends = *this;
  ends.outputs = {array};
  ends.output_type = dtype;
  return ends;
}

FoldOperands FoldOperands::From(const std::byte* array, DType dtype) const {
  FoldOperands ends = *this;
  ends.inputs = {array};
  ends.input_type = dtype;
  return ends;
}

Reduction Reduction::Of(const Operator& op, Stack& stack, int64_t operands) {
  return {ScalarOf<ReduceOp>(op, stack, 0), ScalarOf<double>(op, stack, 1),
          operands};
}

void Reduction::Run(const KernelContext& context,
                    const FoldOperands& ends) const {
  if (ends.outputs.empty() || ends.count == 0) return;
  const Fold fold = {op,          ends.input_type, ends.output_type,
                     ends.inputs, ends.outputs,    divisor,
                     factor};
  // The bytes that are touched for each element.
  const int64_t weight = SizeOf(ends.input_type) *
                         (std::ssize(ends.inputs) + std::ssize(ends.outputs));
  if (ends.count * weight < kMinParallelBytes) return fold.Run(0, ends.count);
  const int64_t block = RoundUp(kBlockBytes / weight + 1, 1024);
  context.pool.ParallelFor(
      RoundUp(ends.count, block) / block, context.may_block, [&](int64_t i) {
        fold.Run(i * block, std::min(block, ends.count - i * block));
      });
}

void CopyAll(const KernelContext& context, Copies copies) {
  int64_t touched = 0;
  for (const Copy& copy : copies) touched += 2 * copy.bytes;
  if (touched < kMinParallelBytes)
    return CopyRange(context, copies, 0, kMinParallelBytes);

  // A block is a range of one source, which is read from memory once for all
  // its targets. If a block covered several sources, its ranges would be too
  // short for prefetching to help.
  struct Block {
    absl::Span<const Copy> copies;
    int64_t first;
    int64_t count;
  };
  std::vector<Block> blocks;
  std::sort(copies.begin(), copies.end(),
            [](const Copy& a, const Copy& b) { return a.from < b.from; });
  for (size_t begin = 0, end = 0; begin < copies.size(); begin = end) {
    int64_t longest = 0;
    for (; end < copies.size() && copies[end].from == copies[begin].from; ++end)
      longest = std::max(longest, copies[end].bytes);
    const auto alike = absl::MakeConstSpan(&copies[begin], end - begin);
    const int64_t count =
        std::max(kMinRunBytes,
                 RoundUp(kBlockBytes / (1 + std::ssize(alike)), kMinRunBytes));
    for (int64_t first = 0; first < longest; first += count)
      blocks.push_back({alike, first, count});
  }
  context.pool.ParallelFor(
      std::ssize(blocks), context.may_block, [&](int64_t i) {
        CopyRange(context, blocks[i].copies, blocks[i].first, blocks[i].count);
      });
}

absl::Status CopyAlongRoutes(const Operator& op, KeySet /*keys*/,
                             Stack& stack) {
  const KernelContext& context = ContextOf(stack);
  Copies copies;
  for (const int rank : context.layout.local_ranks()) {
    const OperandList& outputs = TensorsOf(stack, kOutputs)[rank];
    for (int index = 0; index < std::ssize(outputs); ++index) {
      const Endpoint source =
          op.routes.source(context.call, context.layout.size(), {rank, index});
      copies.push_back(
          {TensorsOf(stack, kInputs)[source.rank][source.index].data,
           outputs[index].data, outputs[index].bytes()});
    }
  }
  CopyAll(context, std::move(copies));
  return ReturnOutputs(op, stack);
}

absl::StatusOr<std::byte*> Scratch(const KernelContext& context,
                                   int64_t bytes) {
  // The thread's buffer is only for slices, whose size is bounded. A kWhole
  // operator may need any amount, so its memory counts against the budget.
  if (context.call.op->form == Operator::kWhole) {
    MUSTER_ASSIGN_OR_RETURN(const Operand memory,
                            context.workspace.Allocate(DType::kUInt8, {bytes}));
    return memory.data;
  }
  thread_local std::vector<std::byte> memory;
  if (std::ssize(memory) <= bytes) memory.resize(bytes + 1);
  return memory.data();
}

}  // namespace muster
