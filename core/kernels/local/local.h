#ifndef MUSTER_CORE_KERNELS_LOCAL_LOCAL_H_
#define MUSTER_CORE_KERNELS_LOCAL_LOCAL_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"

#include "absl/status/statusor.h"
#include "core/dispatch/kernel_function.h"
#include "core/kernels/local/fold.h"

namespace muster {

// Operands by what a kernel may do with them, in the order in which they are
// added.
struct Ends {
  Ends() = default;
  explicit Ends(const RankOperands& tensors);
  // The tensor at `index` of each rank that has one.
  Ends(const RankOperands& tensors, size_t index);

  void Add(const Operand& operand);
  // The same with one array in place of the outputs, or of the inputs.
  Ends Into(std::byte* array, DType dtype) const;
  Ends From(const std::byte* array, DType dtype) const;

  absl::InlinedVector<const std::byte*, 8> inputs;
  absl::InlinedVector<std::byte*, 8> outputs;
  // Of the last input and the last output.
  DType input_type = DType::kFloat32;
  DType output_type = DType::kFloat32;
  int64_t count = 0;
};

// How the operands of a reduction are combined.
struct Reduction {
  // From an operator's first two scalars. `operands` is how many there are in
  // all ranks.
  static Reduction Of(const Operator& op, Stack& stack, int64_t operands);

  // The same in stages. The first applies the factor, and the last divides an
  // average.
  Reduction First() const {
    return {op == ReduceOp::kAvg ? ReduceOp::kSum : op, factor};
  }
  Reduction Last() const {
    return {op == ReduceOp::kPremulSum ? ReduceOp::kSum : op, 1, divisor};
  }
  Reduction Between() const { return First().Last(); }

  // Folds the inputs into the outputs, on several cores if that pays.
  void Run(const KernelContext& context, const Ends& ends) const;

  ReduceOp op;
  double factor = 1;
  int64_t divisor = 1;
};

struct Copy {
  const std::byte* from;
  std::byte* to;
  int64_t bytes;
};
using Copies = absl::InlinedVector<Copy, 8>;

// On several cores if that pays. Memory may be copied onto itself.
void CopyAll(const KernelContext& context, Copies copies);

// The local kernel of any routed operator that only moves data.
absl::Status CopyAlongRoutes(const Operator& op, KeySet keys, Stack& stack);

// Memory with undefined contents, valid until this thread's next call.
absl::StatusOr<std::byte*> Scratch(const KernelContext& context, int64_t bytes);

}  // namespace muster

#endif  // MUSTER_CORE_KERNELS_LOCAL_LOCAL_H_
