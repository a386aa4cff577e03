#ifndef MUSTER_CLIENT_CPP_WORKS_BINDING_H_
#define MUSTER_CLIENT_CPP_WORKS_BINDING_H_

#include "absl/status/status.h"
#include "core/ops/operator.h"
#include "muster/tensor.h"

namespace muster {

// Makes `tensors` the operands of `call`, and validates the call for `rank` in
// a group of `size`. It makes the same checks as the worker, and also checks
// for overlapping memory, which only the rank can see.
absl::Status BindTensors(Call& call, const TensorList& tensors, int rank,
                         int size);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_WORKS_BINDING_H_
