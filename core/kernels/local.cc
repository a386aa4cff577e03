#include "core/kernels/local.h"

#include <algorithm>
#include <cstring>

#include "core/base/bytes.h"

namespace muster {
namespace {

// Less than this is done sooner than another core can be brought in.
constexpr int64_t kMinParallelBytes = int64_t{512} << 10;
// A block stays in a core's cache, and leaves the cores little to wait for.
constexpr int64_t kBlockBytes = int64_t{128} << 10;

}  // namespace

Ends::Ends(const RankOperands& tensors) {
  for (const OperandList& list : tensors) {
    for (const Operand& operand : list) {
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
  }
}

void ForEachBlock(const Team& team, int64_t count, int64_t weight,
                  absl::FunctionRef<void(int64_t, int64_t)> body) {
  if (count == 0) return;
  if (count * weight < kMinParallelBytes) return body(0, count);
  const int64_t block = RoundUp(kBlockBytes / weight + 1, 1024);
  team.pool.ParallelFor(
      RoundUp(count, block) / block, team.may_block,
      [&](int64_t i) { body(i * block, std::min(block, count - i * block)); });
}

void CopyRange(const std::byte* from, std::byte* to, int64_t first,
               int64_t count) {
  if (from != to) std::memmove(to + first, from + first, count);
}

}  // namespace muster
