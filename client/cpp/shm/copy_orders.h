#ifndef MUSTER_CLIENT_CPP_SHM_COPY_ORDERS_H_
#define MUSTER_CLIENT_CPP_SHM_COPY_ORDERS_H_

#include <cstddef>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/ops/operand.h"
#include "muster/tensor.h"

namespace muster {

// Does what the worker has ordered for a call with these tensors. It refuses an
// order that reaches beyond them or the window.
absl::Status CarryOut(const CopyOrder& order, absl::Span<const Tensor> tensors,
                      absl::Span<std::byte> window);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_SHM_COPY_ORDERS_H_
