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

// Returns the number of elements. Fails if the dtype is unknown, a dimension is
// negative, or the tensor would exceed the limits above.
absl::StatusOr<int64_t> CountElements(DType dtype,
                                      absl::Span<const int64_t> shape);

// Returns a description such as "float32[1024, 512]".
std::string DescribeTensor(DType dtype, absl::Span<const int64_t> shape);

// A typed view of memory that is cheap to copy. A tensor keeps its memory alive
// only if it has an owner. Otherwise the caller must keep the memory alive
// until all works that use it have ended. If a tensor is constructed from bad
// arguments, Check() returns the error, and any call that is given the tensor
// fails.
class Tensor {
 public:
  Tensor() = default;
  // `strides` are counted in elements and may be negative. Empty strides mean
  // row-major order. The tensor and its copies hold a reference to `owner`.
  Tensor(void* data, DType dtype, Shape shape, Shape strides = {},
         std::shared_ptr<void> owner = nullptr);

  // Returns a one-dimensional view of a vector, an array or a span. The view
  // does not own the memory.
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
  // Returns the stride of each dimension, in elements. The result is empty if
  // the tensor is contiguous.
  const Shape& strides() const { return strides_; }
  bool contiguous() const { return strides_.empty(); }
  const std::shared_ptr<void>& owner() const { return owner_; }

  // Returns the elements. The tensor must be contiguous and have the dtype of
  // T.
  template <typename T>
  absl::Span<T> values() const {
    RequireContiguous(DTypeOf<std::remove_const_t<T>>());
    return {reinterpret_cast<T*>(data_), static_cast<size_t>(count_)};
  }

  // Returns a view with the given shape that starts at element `offset`. This
  // tensor must be contiguous.
  Tensor View(int64_t offset, Shape shape) const;

  // Returns a view of `count` rows along the first dimension, starting at row
  // `first`. This tensor may be strided.
  Tensor Rows(int64_t first, int64_t count) const;

  absl::Status Check() const { return status_; }
  // Returns the address of the tensor's first byte and the address after its
  // last byte. The tensor must not be empty.
  std::pair<const std::byte*, const std::byte*> extent() const;
  // Pack() copies `count` elements from the tensor to contiguous memory,
  // starting at element `first` in row-major order. Unpack() copies in the
  // other direction.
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

// Returns a tensor that owns ordinary heap memory with undefined contents.
// Fails if the shape is invalid or the memory cannot be allocated.
absl::StatusOr<Tensor> AllocateHeap(DType dtype, Shape shape);

// Splits a tensor along its first dimension into views with the given numbers
// of rows. The numbers must add up to the size of that dimension.
TensorList SplitRows(const Tensor& tensor, absl::Span<const int64_t> rows);

// A sparse tensor in coordinate form. An index may occur more than once, and
// its values then add up.
struct SparseTensor {
  // int64[sparse dimensions, entries]. With one sparse dimension,
  // int64[entries] is also accepted.
  Tensor indices;
  // [entries, dense dimensions...].
  Tensor values;
  // The shape of the whole tensor: the sparse dimensions, then the dense ones.
  Shape shape;
};

// Returns a tensor of zeros in memory that the worker can map. Collectives use
// this tensor, and any contiguous view of it, without copying. It can be used
// in any number of groups. The memory holds one file descriptor, and is freed
// when the tensor and all views of it have been destroyed. Fails if the shape
// is invalid, or if the memory or the descriptor cannot be allocated.
absl::StatusOr<Tensor> AllocateShared(DType dtype, Shape shape);

}  // namespace muster

#endif  // MUSTER_TENSOR_H_
