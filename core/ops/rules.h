#ifndef MUSTER_CORE_OPS_RULES_H_
#define MUSTER_CORE_OPS_RULES_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/ops/operator.h"

namespace muster {

// Rules that several operators use in their `check`.

// There is a tensor, and all have its dtype and shape.
absl::Status CheckAlike(absl::Span<const Operand> tensors);

// `root_tensor` is the position of one of `tensors`.
absl::Status CheckRootTensor(int64_t root_tensor,
                             absl::Span<const Operand> tensors);

// The parameter has exactly this many tensors.
absl::Status CheckListSize(const Call& call, size_t parameter,
                           int64_t expected);

// The first two scalars, a reduce op and its factor, have a meaning for every
// tensor.
absl::Status CheckReduction(const Call& call);

// Those two scalars.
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
