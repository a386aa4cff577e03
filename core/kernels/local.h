#ifndef MUSTER_CORE_KERNELS_LOCAL_H_
#define MUSTER_CORE_KERNELS_LOCAL_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "core/dispatch/stack.h"

namespace muster {

// Operands by what a kernel may do with them, in rank order.
struct Ends {
  explicit Ends(const RankOperands& tensors);

  absl::InlinedVector<const std::byte*, 8> inputs;
  absl::InlinedVector<std::byte*, 8> outputs;
  // Of the last input and the last output.
  DType input_type = DType::kFloat32;
  DType output_type = DType::kFloat32;
  int64_t count = 0;
};

// Calls body(first, count) on blocks that cover `count` elements, on several
// cores if that pays. `weight` is the bytes that it touches for each element.
void ForEachBlock(const Team& team, int64_t count, int64_t weight,
                  absl::FunctionRef<void(int64_t, int64_t)> body);

// Copies bytes `first` to `first + count`, unless the two are the same memory.
void CopyRange(const std::byte* from, std::byte* to, int64_t first,
               int64_t count);

}  // namespace muster

#endif  // MUSTER_CORE_KERNELS_LOCAL_H_
