#ifndef MUSTER_CORE_TENSOR_FOOTPRINT_H_
#define MUSTER_CORE_TENSOR_FOOTPRINT_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "muster/tensor.h"

namespace muster {

enum class Sharing {
  kNo,
  kYes,
  // The strides are so irregular that the search was given up. Treat it as
  // kYes.
  kUndecided
};

// The set of bytes that a tensor's elements occupy. It is used to decide
// exactly whether two tensors share memory, even if they are interleaved like
// the columns of a matrix.
class Footprint {
 public:
  // One dimension: its stride in bytes, and its largest index.
  struct Term {
    int64_t stride;
    int64_t most;
    bool operator==(const Term&) const = default;
  };
  using Terms = absl::InlinedVector<Term, 2>;

  // `tensor` must not be empty.
  explicit Footprint(const Tensor& tensor);

  // The address of its first byte, and the one after its last.
  int64_t begin() const { return begin_; }
  int64_t end() const { return end_; }

  // Whether some byte belongs to both.
  Sharing Overlaps(const Footprint& other) const;

  // Whether two of its own elements are the same memory.
  Sharing OverlapsItself() const;

  // True if both have the same elements in the same order, whatever their
  // shapes.
  bool operator==(const Footprint&) const = default;

 private:
  int64_t begin_;
  int64_t end_;
  int64_t element_bytes_;
  int64_t count_;
  // The dimensions, innermost first. Adjacent dimensions are merged if one
  // stride can describe both. Empty for a contiguous tensor.
  Terms dimensions_;
};

}  // namespace muster

#endif  // MUSTER_CORE_TENSOR_FOOTPRINT_H_
