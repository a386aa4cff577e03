#ifndef MUSTER_CLIENT_CPP_WORKS_TENSOR_PLACEMENT_H_
#define MUSTER_CLIENT_CPP_WORKS_TENSOR_PLACEMENT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "client/cpp/works/buffer_registry.h"
#include "core/shm/descriptor.h"

namespace muster {

// A bound call with its tensors, and where the worker finds them.
struct PlacedCall {
  // Returns whether the worker still maps the same memory as the rank for each
  // tensor that is used in place. Another group may have given up on a frozen
  // worker and moved the buffer to new memory.
  bool BuffersAreCurrent() const;

  Call call;
  // One for each operand, and then the outputs that the worker has added.
  TensorList tensors;

  // These are set by TensorPlacement::Place.
  Placements placements;
  // The shared buffers in use, each with the id under which it was sent to the
  // worker.
  absl::InlinedVector<std::pair<std::shared_ptr<SharedBuffer>, uint64_t>, 1>
      buffers;
  bool uses_arena = false;
};

// Decides how each tensor reaches the worker. A tensor in a shared buffer is
// used in place. Other tensors of a small call are copied into the arena
// immediately. The rest are copied through the window when the worker asks for
// them. Not thread-safe.
class TensorPlacement {
 public:
  TensorPlacement(std::byte* arena, BufferRegistry& buffers);

  // Returns false if a collective must wait for room in the arena. A transfer
  // never waits.
  bool Place(PlacedCall& placed);

  // For a call that has succeeded: copies its outputs out of the arena.
  void Collect(const PlacedCall& placed);

 private:
  // A part of the arena. It is filled from its start, and becomes empty again
  // when its last call ends.
  struct Region {
    int64_t start;
    int64_t end;
    int64_t used = start;
    int calls = 0;
  };

  Region& RegionOf(const Call& call) {
    return call.is_transfer() ? sends_ : collectives_;
  }

  std::byte* const arena_;
  BufferRegistry& buffers_;
  Region collectives_;
  Region sends_;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_WORKS_TENSOR_PLACEMENT_H_
