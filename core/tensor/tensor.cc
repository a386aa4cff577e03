#include "muster/tensor.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_join.h"
#include "core/base/log.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/runtime/bulk_copy.h"

namespace muster {
namespace {

// The size of a process's address space. If a tensor spans no more than this,
// no offset into it overflows.
constexpr int64_t kMaxSpanBytes = int64_t{1} << 47;

// The tensor must not be empty.
bool SpansTooFar(DType dtype, const Shape& shape, const Shape& strides) {
  int64_t room = kMaxSpanBytes / SizeOf(dtype) - 1;
  for (size_t d = 0; d < strides.size(); ++d) {
    if (shape[d] == 1) continue;
    const int64_t most = room / (shape[d] - 1);
    if (strides[d] > most || strides[d] < -most) return true;
    room -= std::abs(strides[d]) * (shape[d] - 1);
  }
  return false;
}

bool IsRowMajor(const Shape& shape, const Shape& strides) {
  int64_t expected = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    if (shape[d] != 1 && strides[d] != expected) return false;
    expected *= shape[d];
  }
  return true;
}

}  // namespace

absl::StatusOr<int64_t> CountElements(DType dtype,
                                      absl::Span<const int64_t> shape) {
  if (static_cast<int>(dtype) >= kDTypeCount)
    return Invalid("dtype ", static_cast<int>(dtype), " is unknown");
  if (shape.size() > kMaxDimensions) {
    return Invalid("shape has ", shape.size(), " dimensions; the limit is ",
                   kMaxDimensions);
  }
  int64_t count = 1;
  int64_t bytes = SizeOf(dtype);
  for (const int64_t extent : shape) {
    if (extent < 0)
      return Invalid("shape of ", DescribeTensor(dtype, shape),
                     " has a negative extent");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes) ||
        bytes > kMaxTensorBytes) {
      return Invalid("shape of ", DescribeTensor(dtype, shape),
                     " is past the limit of ", FormatBytes(kMaxTensorBytes));
    }
    count *= extent;
  }
  return count;
}

std::string DescribeTensor(DType dtype, absl::Span<const int64_t> shape) {
  return absl::StrCat(NameOf(dtype), "[", absl::StrJoin(shape, ", "), "]");
}

absl::StatusOr<Tensor> AllocateHeap(DType dtype, Shape shape) {
  MUSTER_ASSIGN_OR_RETURN(const int64_t count, CountElements(dtype, shape));
  const std::shared_ptr<void> memory(std::malloc(count * SizeOf(dtype) + 1),
                                     std::free);
  if (memory == nullptr)
    return SystemError("cannot allocate ", DescribeTensor(dtype, shape));
  return Tensor(memory.get(), dtype, std::move(shape), {}, memory);
}

Tensor::Tensor(void* data, DType dtype, Shape shape, Shape strides,
               std::shared_ptr<void> owner)
    : data_(static_cast<std::byte*>(data)),
      dtype_(dtype),
      shape_(std::move(shape)),
      owner_(std::move(owner)) {
  const absl::StatusOr<int64_t> count = CountElements(dtype_, shape_);
  if (!count.ok()) {
    status_ = count.status();
  } else if (!strides.empty() && strides.size() != shape_.size()) {
    status_ = Invalid(DescribeTensor(dtype_, shape_), " has ", strides.size(),
                      " strides");
  } else if (data == nullptr && *count > 0) {
    status_ =
        Invalid("the data of ", DescribeTensor(dtype_, shape_), " is null");
  } else if (*count > 0 && SpansTooFar(dtype_, shape_, strides)) {
    status_ = Invalid("strides [", absl::StrJoin(strides, ", "), "] of ",
                      DescribeTensor(dtype_, shape_), " span more than ",
                      FormatBytes(kMaxSpanBytes));
  } else {
    count_ = *count;
    if (count_ > 0 && !strides.empty() && !IsRowMajor(shape_, strides))
      strides_ = std::move(strides);
  }
}

Tensor Tensor::View(int64_t offset, Shape shape) const {
  const bool starts_inside =
      status_.ok() && contiguous() && offset >= 0 && offset <= count_;
  Tensor view(starts_inside ? data_ + offset * SizeOf(dtype_) : data_, dtype_,
              std::move(shape), {}, owner_);
  if (!starts_inside || view.count_ > count_ - offset) {
    view.count_ = 0;
    view.status_ = Invalid("a view must lie within a contiguous tensor");
  }
  return view;
}

Tensor Tensor::Refused(absl::Status error) {
  Tensor refused;
  refused.status_ = std::move(error);
  return refused;
}

Tensor Tensor::Rows(int64_t first, int64_t count) const {
  if (!status_.ok()) return *this;
  if (shape_.empty() || first < 0 || count < 0 || count > shape_[0] - first)
    return Refused(Invalid(count, " rows starting at row ", first,
                           " are out of range for ",
                           DescribeTensor(dtype_, shape_)));
  Shape shape = shape_;
  shape[0] = count;
  const int64_t stride = count_ == 0 || count == 0 ? 0
                         : contiguous()            ? count_ / shape_[0]
                                                   : strides_[0];
  return {data_ + first * stride * SizeOf(dtype_), dtype_, std::move(shape),
          strides_, owner_};
}

TensorList SplitRows(const Tensor& tensor, absl::Span<const int64_t> rows) {
  TensorList parts;
  int64_t first = 0;
  for (const int64_t count : rows) {
    if (!parts.emplace_back(tensor.Rows(first, count)).Check().ok())
      return {parts.back()};
    first += count;
  }
  if (tensor.shape().empty() || first == tensor.shape()[0]) return parts;
  return {
      Tensor::Refused(Invalid("the parts cover only ", first, " rows of ",
                              DescribeTensor(tensor.dtype(), tensor.shape())))};
}

std::pair<const std::byte*, const std::byte*> Tensor::extent() const {
  int64_t first = 0;
  int64_t last = contiguous() ? count_ - 1 : 0;
  for (size_t d = 0; d < strides_.size(); ++d)
    (strides_[d] < 0 ? first : last) += (shape_[d] - 1) * strides_[d];
  return {data_ + first * SizeOf(dtype_), data_ + (last + 1) * SizeOf(dtype_)};
}

void Tensor::RequireContiguous(DType dtype) const {
  if (dtype != dtype_ || !contiguous()) {
    Die(Invalid(
        "values<", NameOf(dtype),
        ">() needs a contiguous tensor of that dtype, but was called on a ",
        contiguous() ? "" : "strided ", DescribeTensor(dtype_, shape_)));
  }
}

// Calls copy(memory, offset in the packed form, bytes) for each run of adjacent
// elements.
template <typename Copy>
void Tensor::ForEachRun(int64_t first, int64_t count, Copy copy) const {
  if (count == 0) return;
  const int64_t size = SizeOf(dtype_);
  if (contiguous()) return copy(data_ + first * size, 0, count * size);
  for (int64_t done = 0; done < count;) {
    int64_t offset = 0;
    int64_t index = first + done;
    for (size_t d = shape_.size(); d-- > 0; index /= shape_[d])
      offset += index % shape_[d] * strides_[d];
    const int64_t row =
        std::min(count - done, shape_.back() - (first + done) % shape_.back());
    const int64_t run = strides_.back() == 1 ? row : 1;
    for (int64_t i = 0; i < row; i += run) {
      copy(data_ + (offset + i * strides_.back()) * size, (done + i) * size,
           run * size);
    }
    done += row;
  }
}

void Tensor::Pack(int64_t first, int64_t count, std::byte* packed) const {
  ForEachRun(first, count, [=](std::byte* memory, int64_t at, int64_t bytes) {
    CachedCopy(packed + at, memory, bytes);
  });
}

void Tensor::Unpack(int64_t first, int64_t count,
                    const std::byte* packed) const {
  ForEachRun(first, count, [=](std::byte* memory, int64_t at, int64_t bytes) {
    CachedCopy(memory, packed + at, bytes);
  });
}

}  // namespace muster
