#include "core/kernels/local/integer_average.h"

#include <algorithm>
#include <cstring>

namespace muster {
namespace {

// Sums are unsigned, so that bad data from a peer cannot cause a signed
// overflow. They have the same bits as the signed sums would.
template <typename Unsigned, typename Signed>
class BlockAverage {
 public:
  static void Run(const Fold& fold, int64_t first, int64_t count) {
    for (const int64_t end = first + count; first < end; first += kBlock)
      BlockAverage(std::min(kBlock, end - first)).RunBlock(fold, first);
  }

 private:
  static constexpr int64_t kBlock = 512;

  // Calls `visit` with a value of the dtype's C++ type.
  template <typename Visit>
  static void WithType(DType dtype, Visit visit) {
    switch (dtype) {
      case DType::kInt8:
        return visit(int8_t{});
      case DType::kUInt8:
        return visit(uint8_t{});
      case DType::kInt16:
        return visit(int16_t{});
      case DType::kUInt16:
        return visit(uint16_t{});
      case DType::kInt32:
        return visit(int32_t{});
      case DType::kUInt32:
        return visit(uint32_t{});
      case DType::kInt64:
        return visit(int64_t{});
      case DType::kUInt64:
        return visit(uint64_t{});
      default:
        return visit(Signed{});
    }
  }

  explicit BlockAverage(int64_t count) : count_(count) {
    std::fill_n(sums_, count_, Unsigned{0});
  }

  // Partial sums are aligned to only 8 bytes, hence the use of memcpy.
  void RunBlock(const Fold& fold, int64_t first) {
    WithType(fold.input_type, [&]<typename T>(T value) {
      for (const std::byte* input : fold.inputs) {
        for (int64_t i = 0; i < count_; ++i) {
          std::memcpy(&value, input + (first + i) * sizeof(T), sizeof(T));
          sums_[i] += static_cast<Unsigned>(value);
        }
      }
    });
    if (fold.op == ReduceOp::kAvg) Divide(fold.divisor);
    WithType(fold.output_type, [&]<typename T>(T value) {
      for (std::byte* output : fold.outputs) {
        for (int64_t i = 0; i < count_; ++i) {
          value = static_cast<T>(sums_[i]);
          std::memcpy(output + (first + i) * sizeof(T), &value, sizeof(T));
        }
      }
    });
  }

  void Divide(int64_t divisor) {
    for (int64_t i = 0; i < count_; ++i)
      sums_[i] = static_cast<Unsigned>(static_cast<Signed>(sums_[i]) / divisor);
  }

  const int64_t count_;
  Unsigned sums_[kBlock];
};

}  // namespace

bool IsIntegerAverage(const Fold& fold) {
  return (fold.op == ReduceOp::kAvg || fold.input_type != fold.output_type ||
          fold.input_type == DType::kInt128) &&
         IsInteger(fold.input_type);
}

void AverageIntegers(const Fold& fold, int64_t first, int64_t count) {
  if (std::min(SizeOf(fold.input_type), SizeOf(fold.output_type)) < 8)
    return BlockAverage<uint64_t, int64_t>::Run(fold, first, count);
  BlockAverage<__uint128_t, __int128_t>::Run(fold, first, count);
}

}  // namespace muster
