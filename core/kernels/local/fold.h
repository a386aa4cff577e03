#ifndef MUSTER_CORE_KERNELS_LOCAL_FOLD_H_
#define MUSTER_CORE_KERNELS_LOCAL_FOLD_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "muster/dtype.h"

namespace muster {

// An elementwise reduction of several arrays into several others.
struct Fold {
  // Combines elements `first` to `first + count` of the inputs, from left to
  // right, and writes the result to every output. An output may be an input.
  // The bits are the same on every processor, those of NaN included.
  void Run(int64_t first, int64_t count) const;

  ReduceOp op;
  // Equal, or one is the other's accumulator. Narrow floats round once, to
  // even. An average of integers is exact, and rounds toward zero.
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
