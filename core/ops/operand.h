#ifndef MUSTER_CORE_OPS_OPERAND_H_
#define MUSTER_CORE_OPS_OPERAND_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/base/bytes.h"
#include "core/ops/stager.h"
#include "muster/tensor.h"

namespace muster {

// The space that a tensor takes when it is packed next to others.
constexpr int64_t Padded(int64_t bytes) { return RoundUp(bytes, 8); }

// What a collective does with a tensor.
enum class Access : uint8_t { kRead = 1, kWrite = 2, kReadWrite = 3 };

inline bool Reads(Access access) { return access != Access::kWrite; }
inline bool Writes(Access access) { return access != Access::kRead; }

// A tensor as a kernel sees it. It is contiguous, and is marked with whether
// the kernel may read it, write it or both.
struct Operand {
  int64_t bytes() const { return count * SizeOf(dtype); }
  // Whether it can hold exactly what `other` does.
  bool Fits(const Operand& other) const {
    return dtype == other.dtype && count == other.count;
  }
  std::string ToString() const { return DescribeTensor(dtype, shape); }
  template <typename T>
  absl::Span<T> values() const {
    return {reinterpret_cast<T*>(data), static_cast<size_t>(count)};
  }

  // Returns the order to copy a range of its elements to or from the window.
  CopyOrder Staging(int64_t first, int64_t elements, int64_t window_offset,
                    bool into_window) const {
    return {work_id,
            first,
            elements,
            window_offset,
            into_window ? tensor : CopyOrder::kWindow,
            into_window ? CopyOrder::kWindow : tensor};
  }

  // Null if the tensor must be copied through `stager`. Only the staging
  // kernels and the transfers see such tensors.
  std::byte* data = nullptr;
  int64_t count = 0;
  DType dtype = DType::kFloat32;
  Access access = Access::kRead;
  Shape shape;

  // For a staged tensor: its rank, its work, and its position in the call.
  Stager* stager = nullptr;
  uint64_t work_id = 0;
  uint32_t tensor = 0;
};

using OperandList = absl::InlinedVector<Operand, 1>;

// Encode and decode a tensor's dtype and shape. ReadType() checks its input,
// and sets `count`.
void WriteType(const Operand& tensor, ByteWriter& writer);
absl::StatusOr<Operand> ReadType(ByteReader& reader);

}  // namespace muster

#endif  // MUSTER_CORE_OPS_OPERAND_H_
