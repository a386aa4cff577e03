#ifndef MUSTER_CLIENT_CPP_WORKS_BINDING_H_
#define MUSTER_CLIENT_CPP_WORKS_BINDING_H_

#include "absl/status/status.h"
#include "core/ops/operator.h"
#include "muster/tensor.h"

namespace muster {

// Makes `tensors` the operands of `call`, and checks it for `rank` of `size`:
// as the worker will, and for what only the rank can see of its memory.
absl::Status BindTensors(Call& call, const TensorList& tensors, int rank,
                         int size);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_WORKS_BINDING_H_
