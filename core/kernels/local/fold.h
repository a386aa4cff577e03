#ifndef MUSTER_CORE_KERNELS_LOCAL_FOLD_H_
#define MUSTER_CORE_KERNELS_LOCAL_FOLD_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "muster/dtype.h"

namespace muster {

// An elementwise reduction of several arrays into several others.
struct Fold {
  // Combines `count` elements of the inputs, starting at `first`, and writes
  // the result to every output. The inputs are combined from left to right. An
  // output may also be an input. The result has the same bits on every
  // processor, even if it is NaN.
  void Run(int64_t first, int64_t count) const;

  ReduceOp op;
  // The two types are equal, or one is the accumulator type of the other.
  // Floats narrower than 32 bits are rounded once, with ties to even. An
  // average of integers is computed exactly, and then rounded toward zero.
  DType input_type;
  DType output_type;
  absl::Span<const std::byte* const> inputs;
  absl::Span<std::byte* const> outputs;
  // What kAvg divides the sum by.
  int64_t divisor = 1;
  // What kPremulSum multiplies each input by, in the accumulator's type.
  double factor = 1;
};

}  // namespace muster

#endif  // MUSTER_CORE_KERNELS_LOCAL_FOLD_H_
