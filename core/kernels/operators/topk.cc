// topk selects the best k scores over all ranks, for example after each rank
// has searched its own shard of an index. Each rank provides
//
//   scores  [n] of a float dtype, in any order; n may differ by rank
//   ids     int64[n], optional; without them, a score's id is its position
//
// and gets the scores, their ids, and the ranks that they came from, best
// first. Ties go to the lower rank and position, and NaN comes last.

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "core/tensor/floats.h"

namespace muster {
namespace {

// The positions of the inputs, and of the scalars.
enum { kScores, kIds };
enum { kK, kSmallest };

absl::Status CheckInputs(absl::Span<const Operand> inputs) {
  if (inputs.empty() || inputs.size() > 2 || !IsFloat(inputs[kScores].dtype))
    return Invalid(
        "the inputs must be scores of a float dtype, and optionally their ids");
  if (inputs.size() == 2 && (inputs[kIds].dtype != DType::kInt64 ||
                             inputs[kIds].count != inputs[kScores].count))
    return Invalid("the ids are ", inputs[kIds].ToString(),
                   ", but must be an int64 for each of ", inputs[kScores].count,
                   " scores");
  return absl::OkStatus();
}

absl::Status Check(const Call& call, int /*rank*/, int /*size*/) {
  if (call.scalars[kK] < 1)
    return Invalid("k is ", call.scalars[kK], "; it must be at least 1");
  if (call.scalars[kSmallest] != 0 && call.scalars[kSmallest] != 1)
    return Invalid("smallest must be 0 or 1");
  if (call.list_sizes[kOutputs] != 0)
    return Invalid("this operator allocates its own outputs; do not pass any");
  return CheckInputs(call.operands);
}

struct Candidate {
  bool operator<(const Candidate& other) const {
    const auto order = [](const Candidate& c) {
      return std::tuple(std::isnan(c.cost), std::isnan(c.cost) ? 0 : c.cost,
                        c.rank, c.position);
    };
    return order(*this) < order(other);
  }

  // Lower is better.
  double cost;
  int64_t rank;
  int64_t position;
};

absl::Status Merge(const Operator& op, KeySet /*keys*/, Stack& stack) {
  const KernelContext& context = ContextOf(stack);
  const RankOperands& ranks = TensorsOf(stack, kInputs);
  const DType dtype = ranks[0][kScores].dtype;
  const int64_t size = SizeOf(dtype);
  int64_t total = 0;
  for (const OperandList& inputs : ranks) {
    MUSTER_RETURN_IF_ERROR(CheckInputs(inputs));
    total += inputs[kScores].count;
  }
  const int64_t k = std::min(ScalarOf(op, stack, kK), total);
  const double sign = ScalarOf(op, stack, kSmallest) != 0 ? 1 : -1;

  // A heap of the best so far, with the worst of them on top.
  MUSTER_ASSIGN_OR_RETURN(const Operand memory, context.workspace.Allocate(
                                                    DType::kInt64, {k + 1, 3}));
  auto* const best = reinterpret_cast<Candidate*>(memory.data);
  int64_t kept = 0;
  for (int64_t rank = 0; rank < std::ssize(ranks); ++rank) {
    const Operand& scores = ranks[rank][kScores];
    for (int64_t i = 0; i < scores.count; ++i) {
      if (context.cancelled) return absl::AbortedError("the work was aborted");
      best[kept] = {sign * LoadFloat(dtype, scores.data + i * size), rank, i};
      if (kept == k && best[0] < best[kept]) continue;
      std::push_heap(best, best + ++kept);
      if (kept > k) std::pop_heap(best, best + kept--);
    }
  }
  std::sort_heap(best, best + k);

  MUSTER_ASSIGN_OR_RETURN(const Operand scores,
                          context.workspace.Allocate(dtype, {k}));
  MUSTER_ASSIGN_OR_RETURN(const Operand ids,
                          context.workspace.Allocate(DType::kInt64, {k}));
  MUSTER_ASSIGN_OR_RETURN(const Operand owners,
                          context.workspace.Allocate(DType::kInt32, {k}));
  for (int64_t i = 0; i < k; ++i) {
    const OperandList& inputs = ranks[best[i].rank];
    std::copy_n(inputs[kScores].data + best[i].position * size, size,
                scores.data + i * size);
    ids.values<int64_t>()[i] =
        inputs.size() > kIds ? inputs[kIds].values<int64_t>()[best[i].position]
                             : best[i].position;
    owners.values<int32_t>()[i] = static_cast<int32_t>(best[i].rank);
  }
  return ReturnToAll(op, stack, {scores, ids, owners});
}

const Operator& topk = Dispatcher::Global().Define({
    .name = "topk",
    .summary = "Merges the ranks' scores, with optional ids, into the k "
               "largest or smallest, their ids and their ranks.",
    .form = Operator::kWhole,
    .tensors = {{"inputs", Access::kRead, /*uneven=*/true},
                {"outputs", Access::kWrite}},
    .scalars = {{"k", Operator::ScalarParameter::kInt, "k",
                 Operator::ScalarParameter::kRequired},
                {"smallest", Operator::ScalarParameter::kInt, "smallest"}},
    .same_for_all = true,
    .check = Check,
});
const auto kernel = Dispatcher::Global().Register(
    topk.name, DispatchKey::kLocal, Merge, __FILE__);

}  // namespace
}  // namespace muster
