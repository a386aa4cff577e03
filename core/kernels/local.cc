#include "core/kernels/local.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/bulk_copy.h"
#include "core/base/bytes.h"
#include "core/base/status.h"

namespace muster {
namespace {

// Less than this is done sooner than another core can be brought in.
constexpr int64_t kMinParallelBytes = int64_t{512} << 10;
// A block stays in a core's cache, and leaves the cores little to wait for.
constexpr int64_t kBlockBytes = int64_t{128} << 10;

// Calls body(first, count) on blocks that cover `count` elements. `weight` is
// the bytes that it touches for each element.
void ForEachBlock(const Team& team, int64_t count, int64_t weight,
                  absl::FunctionRef<void(int64_t, int64_t)> body) {
  if (count == 0) return;
  if (count * weight < kMinParallelBytes) return body(0, count);
  const int64_t block = RoundUp(kBlockBytes / weight + 1, 1024);
  team.pool.ParallelFor(
      RoundUp(count, block) / block, team.may_block,
      [&](int64_t i) { body(i * block, std::min(block, count - i * block)); });
}

}  // namespace

Ends::Ends(const RankOperands& tensors) {
  for (const OperandList& list : tensors) {
    for (const Operand& operand : list) Add(operand);
  }
}

Ends::Ends(const RankOperands& tensors, size_t index) {
  for (const OperandList& list : tensors) {
    if (index < list.size()) Add(list[index]);
  }
}

void Ends::Add(const Operand& operand) {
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

Ends Ends::Into(std::byte* array, DType dtype) const {
  Ends ends = *this;
  ends.outputs = {array};
  ends.output_type = dtype;
  return ends;
}

Ends Ends::From(const std::byte* array, DType dtype) const {
  Ends ends = *this;
  ends.inputs = {array};
  ends.input_type = dtype;
  return ends;
}

Reduction Reduction::Of(const Operator& op, Stack& stack, int64_t operands) {
  return {ScalarOf<ReduceOp>(op, stack, 0), ScalarOf<double>(op, stack, 1),
          operands};
}

void Reduction::Run(const Team& team, const Ends& ends) const {
  if (ends.outputs.empty()) return;
  const Fold fold = {op,          ends.input_type, ends.output_type,
                     ends.inputs, ends.outputs,    divisor,
                     factor};
  ForEachBlock(team, ends.count,
               SizeOf(ends.input_type) *
                   (std::ssize(ends.inputs) + std::ssize(ends.outputs)),
               [&](int64_t first, int64_t count) { fold.Run(first, count); });
}

void CopyAll(const Team& team, const Copies& copies) {
  int64_t longest = 0;
  int64_t total = 0;
  for (const Copy& copy : copies) {
    longest = std::max(longest, copy.bytes);
    total += copy.bytes;
  }
  // A call of one slice may well be in the cache.
  const bool bulk = team.first > 0 || team.step != Roster::kRest;
  // Block by block, so that a source with several targets is read from memory
  // once.
  const auto copy_block = [&](int64_t first, int64_t count) {
    for (const Copy& copy : copies) {
      if (copy.from == copy.to || first >= copy.bytes) continue;
      const int64_t bytes = std::min(count, copy.bytes - first);
      if (bulk) {
        BulkCopy(copy.to + first, copy.from + first, bytes);
      } else {
        std::memmove(copy.to + first, copy.from + first, bytes);
      }
    }
  };
  ForEachBlock(team, longest, 1 + total / std::max<int64_t>(longest, 1),
               copy_block);
}

absl::Status CopyAlongRoutes(const Operator& op, KeySet /*keys*/,
                             Stack& stack) {
  const Team& team = TeamOf(stack);
  Copies copies;
  for (const int rank : team.layout.local_ranks()) {
    const OperandList& outputs = TensorsOf(stack, kOutputs)[rank];
    for (int index = 0; index < std::ssize(outputs); ++index) {
      const Endpoint source =
          op.routes.source(team.call, team.layout.size(), {rank, index});
      copies.push_back(
          {TensorsOf(stack, kInputs)[source.rank][source.index].data,
           outputs[index].data, outputs[index].bytes()});
    }
  }
  CopyAll(team, copies);
  return ReturnOutputs(op, stack);
}

absl::StatusOr<std::byte*> Scratch(const Team& team, int64_t bytes) {
  // Only a slice is sure to be small.
  if (team.call.op->form == Operator::kWhole) {
    MUSTER_ASSIGN_OR_RETURN(const Operand memory,
                            team.workspace.Allocate(DType::kUInt8, {bytes}));
    return memory.data;
  }
  thread_local std::vector<std::byte> memory;
  if (std::ssize(memory) <= bytes) memory.resize(bytes + 1);
  return memory.data();
}

}  // namespace muster
