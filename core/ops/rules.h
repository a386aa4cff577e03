#ifndef MUSTER_CORE_OPS_RULES_H_
#define MUSTER_CORE_OPS_RULES_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/ops/operator.h"

namespace muster {

// Rules that several operators use in their `check`.

// Checks that there is at least one tensor, and that all tensors have the same
// dtype and shape.
absl::Status CheckAlike(absl::Span<const Operand> tensors);

// Checks that `root_tensor` is a valid index into `tensors`.
absl::Status CheckRootTensor(int64_t root_tensor,
                             absl::Span<const Operand> tensors);

// Checks that the parameter has exactly `expected` tensors.
absl::Status CheckListSize(const Call& call, size_t parameter,
                           int64_t expected);

// Checks that the first two scalars, a reduce op and its factor, are valid for
// the dtype of every tensor.
absl::Status CheckReduction(const Call& call);

// Scalar parameters that several operators share.
inline Operator::ScalarParameter ReduceOpParameter() {
  return {"reduce_op", Operator::ScalarParameter::kReduceOp};
}
inline Operator::ScalarParameter FactorParameter() {
  return {"factor", Operator::ScalarParameter::kFloat, "factor", 1};
}

inline Operator::ScalarParameter RootParameter() {
  return {"root_rank", Operator::ScalarParameter::kRank, "root"};
}

}  // namespace muster

#endif  // MUSTER_CORE_OPS_RULES_H_
