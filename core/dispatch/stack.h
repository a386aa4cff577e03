#ifndef MUSTER_CORE_DISPATCH_STACK_H_
#define MUSTER_CORE_DISPATCH_STACK_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/base/compute_pool.h"
#include "core/dispatch/operator.h"

namespace gloo {
class Context;
}  // namespace gloo

namespace muster {

// Which worker serves which ranks in a generation.
struct Layout {
  int size() const { return static_cast<int>(worker_of_rank.size()); }
  int workers() const { return static_cast<int>(ranks_of_worker.size()); }
  const std::vector<int>& local_ranks() const { return ranks_of_worker[self]; }

  std::vector<int> worker_of_rank;
  // Each ascending.
  std::vector<std::vector<int>> ranks_of_worker;
  // This worker's index, which is its rank in Gloo.
  int self = 0;
};

// A kernel's first argument: for whom and with what it works.
struct Team {
  const Layout& layout;
  // One local rank's call. By now all ranks agree on its signature.
  const Call& call;
  ComputePool& pool;
  // Whether the kernel has a thread of its own, and so may block.
  bool may_block = false;
  // Set when the generation has failed. A long kernel looks now and then.
  const std::atomic<bool>& cancelled;
  // The other workers. Null if there are none.
  std::shared_ptr<gloo::Context> gloo;
  // Under DispatchKey::kEnvelope, the packed inputs of each worker.
  absl::Span<const absl::string_view> envelope;
};

// One tensor parameter for all ranks that a kernel works for, in rank order.
using RankOperands = absl::InlinedVector<OperandList, 4>;

// The arguments of a boxed call: the team, the operator's tensor parameters,
// then its scalars. A kernel replaces them with what it returns.
using Value = std::variant<Team*, RankOperands, int64_t, ReduceOp>;
using Stack = absl::InlinedVector<Value, 5>;

inline Team& TeamOf(const Stack& stack) { return *std::get<Team*>(stack[0]); }

inline RankOperands& TensorsOf(Stack& stack, size_t parameter) {
  return std::get<RankOperands>(stack[1 + parameter]);
}

// Leaves on the stack what every operator returns: its last tensor parameter.
inline void ReturnOutputs(const Operator& op, Stack& stack) {
  if (!op.tensors.empty()) stack[0] = std::move(stack[op.tensors.size()]);
  stack.resize(op.tensors.empty() ? 0 : 1);
}

}  // namespace muster

#endif  // MUSTER_CORE_DISPATCH_STACK_H_
