#ifndef MUSTER_CORE_OPS_ARGUMENTS_H_
#define MUSTER_CORE_OPS_ARGUMENTS_H_

#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "core/ops/operator.h"

namespace muster {

// An operator's scalars by name, as a caller that knows no operator in advance
// gives them.
struct NamedScalars {
  // Sets `call.scalars`, with defaults for what is not given. Fails for what
  // the operator does not take.
  absl::Status Into(Call& call) const;
  static NamedScalars Of(const Call& call);

  std::optional<ReduceOp> reduce_op;
  std::optional<DType> wire_dtype;
  // The rest, such as "root_rank".
  std::map<std::string, double> arguments;
};

// Such a caller gives a list of outputs, for a parameter that is only written,
// and a list of inputs for any other.
inline bool IsOutputs(const Operator::TensorParameter& parameter) {
  return parameter.access == Access::kWrite;
}

// Sets `call.list_sizes`. Fails for a list that the operator does not take.
absl::Status SetListSizes(size_t inputs, size_t outputs, Call& call);

}  // namespace muster

#endif  // MUSTER_CORE_OPS_ARGUMENTS_H_
