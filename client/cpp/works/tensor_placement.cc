#include "client/cpp/works/tensor_placement.h"

#include <algorithm>

#include "core/base/bytes.h"
#include "core/shm/channel.h"

namespace muster {

// A send up to this size is copied into the arena immediately, which saves the
// worker a round trip to the rank.
constexpr int64_t kMaxEagerBytes = int64_t{128} << 10;

bool PlacedCall::BuffersAreCurrent() const {
  return std::all_of(buffers.begin(), buffers.end(), [](const auto& lent) {
    return lent.first->id() == lent.second;
  });
}

TensorPlacement::TensorPlacement(std::byte* arena, BufferRegistry& buffers)
    : arena_(arena),
      buffers_(buffers),
      collectives_{0, Channel::kArenaBytes},
      sends_{Channel::kArenaBytes,
             Channel::kArenaBytes + Channel::kSendArenaBytes} {}

bool TensorPlacement::Place(PlacedCall& placed) {
  const TensorList& tensors = placed.tensors;
  const Call& call = placed.call;
  Region& region = RegionOf(call);
  const bool small =
      call.is_transfer()
          ? call.op->tensors[0].access == Access::kRead &&
                call.bytes() <=
                    std::min(kMaxEagerBytes, region.end - region.used)
          : call.bytes() <= kSliceBytes;
  placed.placements.clear();
  placed.buffers.clear();
  int64_t end = region.used;
  for (const Tensor& tensor : tensors) {
    Placement& place = placed.placements.emplace_back();
    std::shared_ptr<SharedBuffer> buffer = SharedBuffer::Holding(tensor);
    if (const std::optional<uint64_t> id =
            buffer != nullptr ? buffers_.Lend(*buffer) : std::nullopt) {
      place = {*id, tensor.data() - buffer->data()};
      placed.buffers.emplace_back(std::move(buffer), *id);
    } else if (small) {
      place = {Placement::kArena, end};
      end += RoundUp(tensor.bytes(), tensor.bytes() < 64 ? 8 : 64);
    }
  }
  if (end > region.end) return false;
  placed.uses_arena = end > region.used;
  if (!placed.uses_arena) return true;

  region.used = RoundUp(end, 64);
  ++region.calls;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (placed.placements[i].buffer == Placement::kArena &&
        Reads(call.operands[i].access))
      tensors[i].Pack(0, tensors[i].count(),
                      arena_ + placed.placements[i].offset);
  }
  return true;
}

void TensorPlacement::Collect(const PlacedCall& placed) {
  if (!placed.uses_arena) return;
  for (size_t i = 0; i < placed.placements.size(); ++i) {
    if (placed.placements[i].buffer == Placement::kArena &&
        Writes(placed.call.operands[i].access))
      placed.tensors[i].Unpack(0, placed.tensors[i].count(),
                               arena_ + placed.placements[i].offset);
  }
  if (Region& region = RegionOf(placed.call); --region.calls == 0)
    region.used = region.start;
}

}  // namespace muster
