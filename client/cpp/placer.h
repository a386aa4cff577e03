#ifndef MUSTER_CLIENT_CPP_PLACER_H_
#define MUSTER_CLIENT_CPP_PLACER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "client/cpp/buffer_loans.h"
#include "core/channel/descriptor.h"

namespace muster {

// A bound call with its tensors, and where the worker finds them.
struct PlacedCall {
  using Range = std::pair<const std::byte*, const std::byte*>;

  // Whether the worker still has the same memory as the rank for each tensor
  // that is used in place. Another group may have given up on it and remapped.
  bool BuffersAreCurrent() const;

  Call call;
  TensorList tensors;

  // These are set by Placer::Place.
  Placements placements;
  // Each with the id under which it was lent.
  absl::InlinedVector<std::pair<std::shared_ptr<SharedBuffer>, uint64_t>, 1>
      buffers;
  absl::InlinedVector<Range, 1> outputs;
  bool uses_arena = false;
};

// Decides how each tensor reaches the worker: in place if it lies in a shared
// buffer; else through the arena, at once, if its call is at most one slice;
// else through the window, when the kernel asks. Not thread-safe.
class Placer {
 public:
  Placer(std::byte* arena, BufferLoans& loans) : arena_(arena), loans_(loans) {}

  // Returns false if the call must wait for an earlier one to end: for room in
  // the arena, or because that one writes memory which this one uses. So calls
  // see each other's results in order, whatever memory they are on.
  bool Place(PlacedCall& placed);

  // For a call that has succeeded. Returns the tensors that it wrote.
  TensorList Collect(PlacedCall& placed);

 private:
  bool IsBeingWritten(const Tensor& tensor) const;
  void NoteOutputs(PlacedCall& placed);

  std::byte* const arena_;
  BufferLoans& loans_;
  // The arena fills from its start, and is empty again when its last call ends.
  int64_t arena_used_ = 0;
  int arena_calls_ = 0;
  // The outputs of the calls under way, as ranges that do not overlap.
  std::map<const std::byte*, const std::byte*> being_written_;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_PLACER_H_
