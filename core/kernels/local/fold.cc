#include "core/kernels/local/fold.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "absl/container/inlined_vector.h"
#include "core/kernels/local/integer_average.h"
#include "core/kernels/local/simd_fold.h"
#include "core/runtime/bulk_copy.h"
#include "core/tensor/floats.h"

namespace muster {
namespace {

bool IsFloat8(DType dtype) { return IsFloat(dtype) && SizeOf(dtype) == 1; }

const std::array<float, 256>& Float8Values(DType dtype) {
  static const auto tables = [] {
    std::array<std::array<float, 256>, 2> values;
    for (int bits = 0; bits < 256; ++bits) {
      const auto element = static_cast<std::byte>(bits);
      values[0][bits] =
          static_cast<float>(LoadFloat(DType::kFloat8E4M3, &element));
      values[1][bits] =
          static_cast<float>(LoadFloat(DType::kFloat8E5M2, &element));
    }
    return values;
  }();
  return tables[dtype == DType::kFloat8E4M3 ? 0 : 1];
}

// The fold for float8 and PREMUL_SUM. It widens a block of each input to T,
// scales it, and then combines the blocks with SimdFold().
template <typename T>
class BlockFold {
 public:
  explicit BlockFold(const Fold& fold) : fold_(fold) {}

  void Run(int64_t first, int64_t count) {
    for (const int64_t end = first + count; first < end; first += kBlock)
      RunBlock(first, std::min(kBlock, end - first));
  }

 private:
  static constexpr int64_t kBlock = 1024;
  static constexpr DType kType = DTypeOf<T>();

  static std::byte* Bytes(T* block) {
    return reinterpret_cast<std::byte*>(block);
  }

  void Widen(const std::byte* input, int64_t count, T* block) const {
    if (IsFloat8(fold_.input_type)) {
      const std::array<float, 256>& values = Float8Values(fold_.input_type);
      for (int64_t i = 0; i < count; ++i)
        block[i] = values[static_cast<uint8_t>(input[i])];
    } else {
      SimdFold(
          {ReduceOp::kSum, fold_.input_type, kType, {input}, {Bytes(block)}}, 0,
          count);
    }
    if (fold_.op != ReduceOp::kPremulSum) return;
    for (int64_t i = 0; i < count; ++i)
      block[i] *= static_cast<T>(fold_.factor);
  }

  void RunBlock(int64_t first, int64_t count) {
    const int64_t offset = first * SizeOf(fold_.input_type);
    Widen(fold_.inputs[0] + offset, count, partial_);
    for (const std::byte* input : fold_.inputs.subspan(1)) {
      Widen(input + offset, count, next_);
      SimdFold({fold_.op,
                kType,
                kType,
                {Bytes(partial_), Bytes(next_)},
                {Bytes(partial_)}},
               0, count);
    }

    const bool to_float8 = IsFloat8(fold_.output_type);
    SimdFold({fold_.op,
              kType,
              to_float8 ? kType : fold_.output_type,
              {Bytes(partial_)},
              {Bytes(next_)},
              fold_.divisor},
             0, count);
    for (int64_t i = 0; to_float8 && i < count; ++i)
      StoreFloat(fold_.output_type, next_[i], Bytes(partial_) + i);
    const int64_t size = SizeOf(fold_.output_type);
    for (std::byte* output : fold_.outputs)
      CachedCopy(output + first * size, to_float8 ? partial_ : next_,
                 count * size);
  }

  const Fold& fold_;
  T partial_[kBlock];
  T next_[kBlock];
};

// Uses the textbook formula, so that the result's bits do not depend on any
// library's implementation.
template <typename T>
void MultiplyComplex(const Fold& fold, int64_t first, int64_t count) {
  const auto plain = [](T part) {
    return std::isnan(part) ? std::numeric_limits<T>::quiet_NaN() : part;
  };
  for (int64_t at = 2 * first; at < 2 * (first + count); at += 2) {
    const T* leftmost = reinterpret_cast<const T*>(fold.inputs[0]) + at;
    T real = leftmost[0];
    T imaginary = leftmost[1];
    for (const std::byte* input : fold.inputs.subspan(1)) {
      const T* next = reinterpret_cast<const T*>(input) + at;
      const T product = real * next[0] - imaginary * next[1];
      imaginary = real * next[1] + imaginary * next[0];
      real = product;
    }
    for (std::byte* output : fold.outputs) {
      reinterpret_cast<T*>(output)[at] = plain(real);
      reinterpret_cast<T*>(output)[at + 1] = plain(imaginary);
    }
  }
}

}  // namespace

void Fold::Run(int64_t first, int64_t count) const {
  if (IsIntegerAverage(*this)) return AverageIntegers(*this, first, count);
  Fold real = *this;
  if (IsComplex(input_type)) {
    real.input_type = real.output_type = PartOf(input_type);
    if (op == ReduceOp::kProduct)
      return (real.input_type == DType::kFloat32
                  ? MultiplyComplex<float>
                  : MultiplyComplex<double>)(*this, first, count);
    first *= 2;
    count *= 2;
  }
  if (op != ReduceOp::kPremulSum && !IsFloat8(input_type) &&
      !IsFloat8(output_type))
    return SimdFold(real, first, count);
  if (real.input_type == DType::kFloat64)
    return BlockFold<double>(real).Run(first, count);
  BlockFold<float>(real).Run(first, count);
}

}  // namespace muster
