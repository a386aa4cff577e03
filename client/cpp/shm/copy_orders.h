#ifndef MUSTER_CLIENT_CPP_SHM_COPY_ORDERS_H_
#define MUSTER_CLIENT_CPP_SHM_COPY_ORDERS_H_

#include <cstddef>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/ops/operand.h"
#include "muster/tensor.h"

namespace muster {

// Performs a copy that the worker has requested for a call with these tensors.
// Fails if the copy would exceed the bounds of the tensors or of the window.
absl::Status ExecuteCopyOrder(const CopyOrder& order,
                              absl::Span<const Tensor> tensors,
                              absl::Span<std::byte> window);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_SHM_COPY_ORDERS_H_
