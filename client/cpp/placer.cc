#include "client/cpp/placer.h"

#include <algorithm>

#include "core/base/bytes.h"
#include "core/channel/channel.h"

namespace muster {

bool PlacedCall::BuffersAreCurrent() const {
  return std::all_of(buffers.begin(), buffers.end(), [](const auto& lent) {
    return lent.first->id() == lent.second;
  });
}

bool Placer::IsBeingWritten(const Tensor& tensor) const {
  if (being_written_.empty() || tensor.count() == 0) return false;
  const auto [begin, end] = tensor.extent();
  const auto after = being_written_.lower_bound(end);
  return after != being_written_.begin() && std::prev(after)->second > begin;
}

void Placer::NoteOutputs(PlacedCall& placed) {
  absl::InlinedVector<PlacedCall::Range, 1> ranges;
  for (size_t i = 0; i < placed.tensors.size(); ++i) {
    if (Writes(placed.call.operands[i].access) && placed.tensors[i].count() > 0)
      ranges.push_back(placed.tensors[i].extent());
  }
  std::sort(ranges.begin(), ranges.end());
  for (const PlacedCall::Range& range : ranges) {
    if (placed.outputs.empty() || placed.outputs.back().second < range.first)
      placed.outputs.push_back(range);
    placed.outputs.back().second =
        std::max(placed.outputs.back().second, range.second);
  }
  being_written_.insert(placed.outputs.begin(), placed.outputs.end());
}

bool Placer::Place(PlacedCall& placed) {
  const TensorList& tensors = placed.tensors;
  if (std::any_of(tensors.begin(), tensors.end(),
                  [&](const Tensor& tensor) { return IsBeingWritten(tensor); }))
    return false;
  const bool small = placed.call.bytes() <= kSliceBytes;
  placed.placements.clear();
  placed.buffers.clear();
  int64_t arena_end = arena_used_;
  for (const Tensor& tensor : tensors) {
    Placement& place = placed.placements.emplace_back();
    std::shared_ptr<SharedBuffer> buffer = SharedBuffer::Holding(tensor);
    if (const std::optional<uint64_t> id =
            buffer != nullptr ? loans_.Lend(*buffer) : std::nullopt) {
      place = {*id, tensor.data() - buffer->data()};
      placed.buffers.emplace_back(std::move(buffer), *id);
    } else if (small) {
      place = {Placement::kArena, arena_end};
      arena_end += RoundUp(tensor.bytes(), tensor.bytes() < 64 ? 8 : 64);
    }
  }
  if (arena_end > Channel::kArenaBytes) return false;

  NoteOutputs(placed);
  placed.uses_arena = arena_end > arena_used_;
  if (!placed.uses_arena) return true;
  arena_used_ = RoundUp(arena_end, 64);
  ++arena_calls_;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (placed.placements[i].buffer != Placement::kArena ||
        !Reads(placed.call.operands[i].access))
      continue;
    tensors[i].Pack(0, tensors[i].count(),
                    arena_ + placed.placements[i].offset);
  }
  return true;
}

TensorList Placer::Collect(PlacedCall& placed) {
  TensorList written;
  for (size_t i = 0; i < placed.tensors.size(); ++i) {
    if (!Writes(placed.call.operands[i].access)) continue;
    const Tensor& tensor = written.emplace_back(std::move(placed.tensors[i]));
    if (placed.placements[i].buffer == Placement::kArena)
      tensor.Unpack(0, tensor.count(), arena_ + placed.placements[i].offset);
  }
  for (const PlacedCall::Range& range : placed.outputs)
    being_written_.erase(range.first);
  if (placed.uses_arena && --arena_calls_ == 0) arena_used_ = 0;
  return written;
}

}  // namespace muster
