#include "client/cpp/shm/copy_orders.h"

#include <algorithm>
#include <vector>

#include "core/base/status.h"
#include "core/runtime/bulk_copy.h"

namespace muster {

absl::Status ExecuteCopyOrder(const CopyOrder& order,
                              absl::Span<const Tensor> tensors,
                              absl::Span<std::byte> window) {
  const int64_t first = order.first_element;
  const int64_t count = order.elements;
  // At least one of the source and the destination is a tensor, which gives the
  // dtype.
  const uint32_t known = std::min(order.from, order.to);
  if (known >= tensors.size())
    return Invalid("the worker requested a copy of an unknown tensor");
  const DType dtype = tensors[known].dtype();
  const int64_t size = SizeOf(dtype);
  const auto holds = [&](uint32_t end) {
    if (end == CopyOrder::kWindow)
      return order.window_offset >= 0 &&
             order.window_offset <= std::ssize(window) &&
             count <= (std::ssize(window) - order.window_offset) / size;
    return end < tensors.size() && tensors[end].dtype() == dtype &&
           count <= tensors[end].count() - first;
  };
  if (first < 0 || count < 0 || !holds(order.from) || !holds(order.to))
    return Invalid("the worker requested a copy that is out of range");
  if (count == 0) return absl::OkStatus();

  // Null for a strided tensor.
  const auto packed = [&](uint32_t end) -> std::byte* {
    if (end == CopyOrder::kWindow) return window.data() + order.window_offset;
    return tensors[end].contiguous() ? tensors[end].data() + first * size
                                     : nullptr;
  };
  const std::byte* from = packed(order.from);
  std::byte* to = packed(order.to);
  if (from != nullptr && to != nullptr) {
    BulkCopy(to, from, count * size);
  } else if (to != nullptr) {
    tensors[order.from].Pack(first, count, to);
  } else if (from != nullptr) {
    tensors[order.to].Unpack(first, count, from);
  } else {
    std::vector<std::byte> between(count * size);
    tensors[order.from].Pack(first, count, between.data());
    tensors[order.to].Unpack(first, count, between.data());
  }
  return absl::OkStatus();
}

}  // namespace muster
