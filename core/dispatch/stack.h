#ifndef MUSTER_CORE_DISPATCH_STACK_H_
#define MUSTER_CORE_DISPATCH_STACK_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <variant>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/ops/shape_table.h"
#include "core/runtime/bulk_copy.h"
#include "core/runtime/compute_pool.h"

namespace gloo {
class Context;
}  // namespace gloo

namespace muster {

// Where a kernel gets memory whose size depends on the call.
class Workspace {
 public:
  virtual ~Workspace() = default;

  // A zeroed tensor that lasts until the work has ended. Fails past the
  // worker's budget.
  virtual absl::StatusOr<Operand> Allocate(DType dtype, Shape shape) = 0;
  // Gives the local rank at this position one more output, like `model`.
  virtual absl::StatusOr<Operand> AddOutput(size_t local,
                                            const Operand& model) = 0;
};

// As in v1::GroupOptions.
struct Checks {
  bool any() const { return finite || results; }

  bool finite = false;
  bool results = false;
};

// A kernel's first argument: for whom and with what it works.
struct KernelContext {
  // How many of a tensor's `count` elements lie in the current slice.
  int64_t InSlice(int64_t count) const {
    return std::clamp<int64_t>(count - first, 0, step);
  }

  const Layout& layout;
  // One local rank's call. By now all ranks agree on its signature.
  const Call& call;
  const ShapeTable& shape_table;
  Workspace& workspace;
  ComputePool& pool;
  // Whether the kernel has a thread of its own, and so may block.
  bool may_block = false;
  // Set when the generation has failed. A long kernel looks now and then.
  const std::atomic<bool>& cancelled;
  // The other workers. Null if there are none.
  std::shared_ptr<gloo::Context> gloo;
  // Under DispatchKey::kEnvelope, the packed inputs of each worker.
  absl::Span<const absl::string_view> envelope;
  Checks checks;
  // The slice that the operands on the stack are.
  int64_t first = 0;
  int64_t step = ShapeTable::kRest;
  // The fastest way to copy them, which depends on what the caches hold.
  CopyFunction copy = CachedCopy;
};

// One tensor parameter for all ranks that a kernel works for, in rank order. A
// local kernel has every rank of the group, and of those on other workers the
// inputs alone. All others have the local ranks.
using RankOperands = absl::InlinedVector<OperandList, 4>;

// The arguments of a boxed call: the team, the operator's tensor parameters,
// then its scalars. A kernel replaces them with what it returns.
using Value =
    std::variant<KernelContext*, RankOperands, int64_t, double, ReduceOp>;
using Stack = absl::InlinedVector<Value, 6>;

inline KernelContext& ContextOf(const Stack& stack) {
  return *std::get<KernelContext*>(stack[0]);
}

inline RankOperands& TensorsOf(Stack& stack, size_t parameter) {
  return std::get<RankOperands>(stack[1 + parameter]);
}

// The operator's scalar at `position`, which is an int64_t unless it is a
// double or a ReduceOp.
template <typename T = int64_t>
T& ScalarOf(const Operator& op, Stack& stack, size_t position) {
  return std::get<T>(stack[1 + op.tensors.size() + position]);
}

// Leaves on the stack what every operator returns: its last tensor parameter.
inline absl::Status ReturnOutputs(const Operator& op, Stack& stack) {
  if (!op.tensors.empty()) stack[0] = std::move(stack[op.tensors.size()]);
  stack.resize(op.tensors.empty() ? 0 : 1);
  return absl::OkStatus();
}

// For a local kernel of a kWhole operator: every rank gets these as its
// outputs.
inline absl::Status ReturnToAll(const Operator& op, Stack& stack,
                                const OperandList& outputs) {
  for (const int rank : ContextOf(stack).layout.local_ranks())
    TensorsOf(stack, kOutputs)[rank] = outputs;
  return ReturnOutputs(op, stack);
}

}  // namespace muster

#endif  // MUSTER_CORE_DISPATCH_STACK_H_
