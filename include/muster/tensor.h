#ifndef MUSTER_TENSOR_H_
#define MUSTER_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "muster/dtype.h"

namespace muster {

using Shape = absl::InlinedVector<int64_t, 4>;

inline constexpr int kMaxDimensions = 64;
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 40;

// The number of elements. Fails for an unknown dtype, a negative extent, or a
// tensor past the limits above.
absl::StatusOr<int64_t> CountElements(DType dtype,
                                      absl::Span<const int64_t> shape);

// "float32[1024, 512]".
std::string DescribeTensor(DType dtype, absl::Span<const int64_t> shape);

// A typed view of memory, cheap to copy. It keeps the memory alive only if it
// has an owner; otherwise the caller must, until the works on it have ended.
// A tensor made from bad arguments fails Check(), and any call that takes it.
class Tensor {
 public:
  Tensor() = default;
  // `strides` count elements and may be negative; empty means row-major.
  Tensor(void* data, DType dtype, Shape shape, Shape strides = {},
         std::shared_ptr<void> owner = nullptr);

  // A view of a vector, an array or a span, in one dimension.
  template <typename T>
  static Tensor Of(absl::Span<T> values) {
    using Element = std::remove_const_t<T>;
    return Tensor(const_cast<Element*>(values.data()), DTypeOf<Element>(),
                  {std::ssize(values)});
  }
  template <typename Container>
  static Tensor Of(Container& values) {
    return Of(absl::MakeSpan(std::data(values), std::size(values)));
  }

  std::byte* data() const { return data_; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t count() const { return count_; }
  int64_t bytes() const { return count_ == 0 ? 0 : count_ * SizeOf(dtype_); }
  // In elements, one for each dimension. Empty if the tensor is contiguous.
  const Shape& strides() const { return strides_; }
  bool contiguous() const { return strides_.empty(); }
  const std::shared_ptr<void>& owner() const { return owner_; }

  // The elements. The tensor must be contiguous and of T's dtype.
  template <typename T>
  absl::Span<T> values() const {
    RequireContiguous(DTypeOf<std::remove_const_t<T>>());
    return {reinterpret_cast<T*>(data_), static_cast<size_t>(count_)};
  }

  // The part of a contiguous tensor that starts `offset` elements in.
  Tensor View(int64_t offset, Shape shape) const;

  // Some positions along the first dimension, also of a strided tensor.
  Tensor Rows(int64_t first, int64_t count) const;

  absl::Status Check() const { return status_; }
  // The first byte of its memory and the one after the last. It must not be
  // empty.
  std::pair<const std::byte*, const std::byte*> extent() const;
  // Copy `count` elements, from the `first` in row-major order on, out of the
  // tensor into packed memory, and back.
  void Pack(int64_t first, int64_t count, std::byte* packed) const;
  void Unpack(int64_t first, int64_t count, const std::byte* packed) const;

 private:
  friend std::vector<Tensor> SplitRows(const Tensor&,
                                       absl::Span<const int64_t>);

  static Tensor Refused(absl::Status error);
  void RequireContiguous(DType dtype) const;
  template <typename Copy>
  void ForEachRun(int64_t first, int64_t count, Copy copy) const;

  std::byte* data_ = nullptr;
  DType dtype_ = DType::kFloat32;
  Shape shape_ = {0};
  // Empty if contiguous.
  Shape strides_;
  int64_t count_ = 0;
  absl::Status status_;
  std::shared_ptr<void> owner_;
};

using TensorList = std::vector<Tensor>;

// A tensor in ordinary memory that it owns, with undefined contents.
absl::StatusOr<Tensor> AllocateHeap(DType dtype, Shape shape);

// Cuts a tensor along its first dimension into views of these many rows, which
// must add up to all.
TensorList SplitRows(const Tensor& tensor, absl::Span<const int64_t> rows);

// A sparse tensor in coordinate form. An index may occur more than once, and
// its values then add up.
struct SparseTensor {
  // int64[sparse dimensions, entries]. With one sparse dimension,
  // int64[entries] will do.
  Tensor indices;
  // [entries, dense dimensions...].
  Tensor values;
  // Of the whole: the sparse dimensions, then the dense ones.
  Shape shape;
};

// Returns a tensor of zeros in memory that the worker can map. Collectives use
// this tensor, and any contiguous view of it, without copying. It can be used
// in any number of groups. It holds one file descriptor, and lives as long as
// any view of it does.
absl::StatusOr<Tensor> AllocateShared(DType dtype, Shape shape);

}  // namespace muster

#endif  // MUSTER_TENSOR_H_
