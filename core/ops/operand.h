#ifndef MUSTER_CORE_OPS_OPERAND_H_
#define MUSTER_CORE_OPS_OPERAND_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/base/bytes.h"
#include "muster/tensor.h"

namespace muster {

// A call whose tensors are larger than this on one rank runs in slices of this
// size. It decides the order of operands between workers, so it is part of the
// protocol between them.
inline constexpr int64_t kSliceBytes = int64_t{2} << 20;

// What a tensor takes where it lies next to others.
constexpr int64_t Padded(int64_t bytes) { return RoundUp(bytes, 8); }

// What a collective does with a tensor.
enum class Access : uint8_t { kRead = 1, kWrite = 2, kReadWrite = 3 };

inline bool Reads(Access access) { return access != Access::kWrite; }
inline bool Writes(Access access) { return access != Access::kRead; }

// An order to a rank to copy the same range of elements from one place to
// another. A place is a tensor's position among those of its call, or kWindow.
struct CopyOrder {
  static constexpr uint32_t kWindow = ~uint32_t{0};

  uint64_t work_id;
  int64_t first_element;
  int64_t elements;
  int64_t window_offset;
  uint32_t from;
  uint32_t to;
};

struct Operand;

// The way to a rank's tensors that the worker cannot map: a window of two
// slices, which the rank fills and empties as the running kernel orders. Only
// that kernel uses the window, so no work that waits can occupy it.
class Stager {
 public:
  static constexpr int64_t kWindowBytes = 2 * kSliceBytes;

  virtual ~Stager() = default;
  virtual std::byte* window() = 0;
  // Has the rank allocate an output that it did not bring, for later orders to
  // fill.
  virtual void Announce(const Operand& output) = 0;
  // Orders are carried out in turn. Returns a ticket for all so far.
  virtual uint32_t Order(absl::Span<const CopyOrder> orders) = 0;
  // Blocks until the orders up to `ticket` are done; false once `cancelled`.
  virtual bool Await(uint32_t ticket, const std::atomic<bool>& cancelled) = 0;
};

// A tensor as a kernel sees it: contiguous, and marked with what may be done.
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

  // The order to copy some of it into the window, or out of that.
  CopyOrder Staging(int64_t first, int64_t elements, int64_t window_offset,
                    bool into_window) const {
    return {work_id,
            first,
            elements,
            window_offset,
            into_window ? tensor : CopyOrder::kWindow,
            into_window ? CopyOrder::kWindow : tensor};
  }

  // Null while the tensor is behind `stager`, as only the topmost kernel sees.
  std::byte* data = nullptr;
  int64_t count = 0;
  DType dtype = DType::kFloat32;
  Access access = Access::kRead;
  Shape shape;

  // For CopyOrders.
  Stager* stager = nullptr;
  uint64_t work_id = 0;
  uint32_t tensor = 0;
};

using OperandList = absl::InlinedVector<Operand, 1>;

// A tensor's dtype and shape as they travel. The reader trusts nothing, and
// sets `count`.
void WriteType(const Operand& tensor, ByteWriter& writer);
absl::StatusOr<Operand> ReadType(ByteReader& reader);

}  // namespace muster

#endif  // MUSTER_CORE_OPS_OPERAND_H_
