#include "client/cpp/binding.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "core/base/status.h"

namespace muster {
namespace {

// Whether an input and an output are the same part of the rank's own, and so
// may be the same memory.
bool IsOwnPart(const Call& call, int64_t input, int64_t output, int rank,
               int size) {
  if (!call.op->routed()) return false;
  const Endpoint source =
      call.op->routes.source(call, size, {rank, static_cast<int>(output)});
  return source.rank == rank && source.index == input;
}

// Otherwise the result would depend on whether the tensors are copied or used
// in place. Strided tensors can interleave, so only their first element counts.
absl::Status CheckOverlaps(const Call& call, const TensorList& tensors,
                           int rank, int size) {
  std::vector<std::tuple<const std::byte*, const std::byte*, int64_t>> spans;
  for (int64_t i = 0; i < std::ssize(tensors); ++i) {
    const Tensor& tensor = tensors[i];
    if (tensor.count() == 0) continue;
    const int64_t bytes =
        tensor.contiguous() ? tensor.bytes() : SizeOf(tensor.dtype());
    spans.emplace_back(tensor.data(), tensor.data() + bytes, i);
  }
  std::sort(spans.begin(), spans.end());
  const int64_t first_output = call.list_sizes[0];
  // Of the tensors that are only read and of the others, the one that reaches
  // furthest.
  const std::tuple<const std::byte*, const std::byte*, int64_t>* furthest[2] =
      {};
  for (const auto& span : spans) {
    const auto& [begin, end, i] = span;
    const bool writes = Writes(call.operands[i].access);
    for (const auto* earlier : {furthest[1], writes ? furthest[0] : nullptr}) {
      if (earlier == nullptr || std::get<1>(*earlier) <= begin) continue;
      const auto [low, high] = std::minmax(std::get<2>(*earlier), i);
      const bool same =
          std::get<0>(*earlier) == begin && std::get<1>(*earlier) == end;
      if (same &&
          (call.list_sizes.size() == 1
               ? !call.op->coalesced
               : (low < first_output && high >= first_output &&
                  IsOwnPart(call, low, high - first_output, rank, size))))
        continue;
      return Invalid("tensors ", low, " and ", high,
                     " of the call overlap, and one of them is written");
    }
    const auto*& best = furthest[writes ? 1 : 0];
    if (best == nullptr || std::get<1>(*best) <= end) best = &span;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status BindTensors(Call& call, const TensorList& tensors, int rank,
                         int size) {
  for (const Tensor& tensor : tensors) {
    MUSTER_RETURN_IF_ERROR(tensor.Check());
    call.operands.push_back({.dtype = tensor.dtype(), .shape = tensor.shape()});
  }
  MUSTER_RETURN_IF_ERROR(call.Bind(rank, size));
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (Writes(call.operands[i].access) && tensors[i].repeats_elements())
      return Invalid("an output has a stride of 0");
  }
  return tensors.size() > 1 ? CheckOverlaps(call, tensors, rank, size)
                            : absl::OkStatus();
}

}  // namespace muster
