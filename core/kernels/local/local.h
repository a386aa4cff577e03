#ifndef MUSTER_CORE_KERNELS_LOCAL_LOCAL_H_
#define MUSTER_CORE_KERNELS_LOCAL_LOCAL_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"

#include "absl/status/statusor.h"
#include "core/dispatch/kernel_function.h"
#include "core/kernels/local/fold.h"

namespace muster {

// The input and output arrays of a reduction or a copy. Add() lists an operand
// as an input, an output or both, depending on its access. The arrays stay in
// the order in which they were added.
struct FoldOperands {
  FoldOperands() = default;
  explicit FoldOperands(const RankOperands& tensors);
  // The tensor at `index` of each rank that has one.
  FoldOperands(const RankOperands& tensors, size_t index);

  void Add(const Operand& operand);
  // These return a copy in which `array` replaces all outputs (Into) or all
  // inputs (From).
  FoldOperands Into(std::byte* array, DType dtype) const;
  FoldOperands From(const std::byte* array, DType dtype) const;

  absl::InlinedVector<const std::byte*, 8> inputs;
  absl::InlinedVector<std::byte*, 8> outputs;
  // The dtypes of the last input and the last output that were added.
  DType input_type = DType::kFloat32;
  DType output_type = DType::kFloat32;
  int64_t count = 0;
};

// How the operands of a reduction are combined.
struct Reduction {
  // Builds the reduction from an operator's first two scalars. `operands` is
  // the total number of operands over all ranks.
  static Reduction Of(const Operator& op, Stack& stack, int64_t operands);

  // These split the reduction into stages. First() applies the factor, Last()
  // divides an average, and Between() only combines partial results.
  Reduction First() const {
    return {op == ReduceOp::kAvg ? ReduceOp::kSum : op, factor};
  }
  Reduction Last() const {
    return {op == ReduceOp::kPremulSum ? ReduceOp::kSum : op, 1, divisor};
  }
  Reduction Between() const { return First().Last(); }

  // Folds the inputs into the outputs, on several cores if that is faster.
  void Run(const KernelContext& context, const FoldOperands& ends) const;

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

// Performs the copies, on several cores if that is faster. A copy may have the
// same source and target.
void CopyAll(const KernelContext& context, Copies copies);

// The local kernel of any routed operator that only moves data.
absl::Status CopyAlongRoutes(const Operator& op, KeySet keys, Stack& stack);

// Returns temporary memory with undefined contents. It is valid until this
// thread next calls Scratch().
absl::StatusOr<std::byte*> Scratch(const KernelContext& context, int64_t bytes);

}  // namespace muster

#endif  // MUSTER_CORE_KERNELS_LOCAL_LOCAL_H_
