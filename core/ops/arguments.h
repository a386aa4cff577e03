#ifndef MUSTER_CORE_OPS_ARGUMENTS_H_
#define MUSTER_CORE_OPS_ARGUMENTS_H_

#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "core/ops/operator.h"

namespace muster {

// An operator's scalar arguments by name. This is for generic callers, which do
// not know the operator's schema in advance.
struct NamedScalars {
  // Sets `call.scalars`, using defaults for missing arguments. Fails if the
  // operator does not take one of the arguments.
  absl::Status Into(Call& call) const;
  static NamedScalars Of(const Call& call);

  std::optional<ReduceOp> reduce_op;
  std::optional<DType> wire_dtype;
  // All other arguments, such as "root_rank".
  std::map<std::string, double> arguments;
};

// A generic caller passes two lists of tensors. "outputs" is for a write-only
// parameter, and "inputs" is for any other parameter.
inline bool IsOutputs(const Operator::TensorParameter& parameter) {
  return parameter.access == Access::kWrite;
}

// Sets `call.list_sizes`. Fails for a list that the operator does not take.
absl::Status SetListSizes(size_t inputs, size_t outputs, Call& call);

}  // namespace muster

#endif  // MUSTER_CORE_OPS_ARGUMENTS_H_
