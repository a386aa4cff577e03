#include "tests/support/guarded_tensor.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/tensor/shared_buffer.h"

namespace muster {

constexpr char kGap = 0x5a;

GuardedTensor::GuardedTensor(DType dtype, const Shape& shape,
                             const std::string& bytes, Memory memory,
                             std::mt19937_64& random) {
  int64_t room = std::ssize(bytes) / SizeOf(dtype);
  if (memory == Memory::kStrided && room > 0) {
    std::vector<size_t> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
    strides_.resize(shape.size());
    room = 1 + static_cast<int64_t>(random() % 2);
    for (const size_t d : order) {
      strides_[d] = random() % 3 == 0 ? -room : room;
      if (strides_[d] < 0) origin_ += (shape[d] - 1) * room;
      room = room * shape[d] + static_cast<int64_t>(random() % 2);
    }
  }
  memory_ = (memory == Memory::kShared ? AllocateShared : AllocateHeap)(
                dtype, {room + 2})
                .value();
  std::memset(memory_.data(), kGap, memory_.bytes());
  tensor_ = Tensor(memory_.data() + origin_ * SizeOf(dtype), dtype, shape,
                   strides_, memory_.owner());
  Spread(bytes, reinterpret_cast<char*>(memory_.data()));
}

bool GuardedTensor::Holds(const std::string& bytes) const {
  std::string expected(memory_.bytes(), kGap);
  if (std::ssize(bytes) != tensor_.bytes()) return false;
  Spread(bytes, expected.data());
  return std::memcmp(expected.data(), memory_.data(), expected.size()) == 0;
}

void GuardedTensor::Spread(const std::string& bytes, char* base) const {
  const int64_t size = SizeOf(tensor_.dtype());
  if (strides_.empty())
    return static_cast<void>(bytes.copy(base + origin_ * size, bytes.size()));
  const int last = static_cast<int>(strides_.size()) - 1;
  const int64_t* const shape = tensor_.shape().data();
  const int64_t* const strides = strides_.data();
  int64_t index[kMaxDimensions] = {};
  int64_t at = origin_;
  for (const char *next = bytes.data(), *end = next + bytes.size(); next != end;
       next += size) {
    std::memcpy(base + at * size, next, size);
    for (int d = last; d >= 0; --d) {
      at += strides[d];
      if (++index[d] < shape[d]) break;
      at -= index[d] * strides[d];
      index[d] = 0;
    }
  }
}

}  // namespace muster
