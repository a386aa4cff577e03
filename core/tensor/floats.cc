#include "core/tensor/floats.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace muster {
namespace {

// Describes a float format narrower than 32 bits. `largest`, `overflow` and
// `nan` are bit patterns without the sign bit.
struct NarrowFormat {
  int fraction_bits;
  int bias;
  uint32_t largest;
  uint32_t overflow;
  uint32_t nan;
};

NarrowFormat FormatOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return {10, 15, 0x7bff, 0x7c00, 0x7e00};
    case DType::kBFloat16:
      return {7, 127, 0x7f7f, 0x7f80, 0x7fc0};
    case DType::kFloat8E5M2:
      return {2, 15, 0x7b, 0x7c, 0x7e};
    default:
      return {3, 7, 0x7e, 0x7f, 0x7f};
  }
}

uint32_t SignBit(DType dtype) { return uint32_t{1} << (8 * SizeOf(dtype) - 1); }

template <typename T>
T Load(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof(T));
  return value;
}

uint32_t Narrow(DType dtype, double value) {
  const NarrowFormat format = FormatOf(dtype);
  if (std::isnan(value)) return format.nan;
  const double magnitude = std::min(std::abs(value), 0x1p200);
  // Subnormals share the spacing of the lowest binade.
  const int binade =
      std::max(std::ilogb(std::max(magnitude, 0x1p-200)) + format.bias, 1);
  const auto steps = static_cast<uint32_t>(std::nearbyint(
      std::ldexp(magnitude, format.fraction_bits + format.bias - binade)));
  const uint32_t bits =
      (static_cast<uint32_t>(binade - 1) << format.fraction_bits) + steps;
  if (bits > format.largest && format.overflow == format.nan) return format.nan;
  return std::min(bits, format.overflow) |
         (std::signbit(value) ? SignBit(dtype) : 0);
}

}  // namespace

double LoadFloat(DType dtype, const std::byte* element) {
  if (dtype == DType::kFloat64) return Load<double>(element);
  if (dtype == DType::kFloat32) return Load<float>(element);
  const NarrowFormat format = FormatOf(dtype);
  const uint32_t bits =
      SizeOf(dtype) == 1 ? Load<uint8_t>(element) : Load<uint16_t>(element);
  const uint32_t magnitude = bits & ~SignBit(dtype);
  const double sign = bits == magnitude ? 1 : -1;
  if (magnitude > format.largest) {
    return magnitude == format.overflow && magnitude != format.nan
               ? sign * HUGE_VAL
               : std::numeric_limits<double>::quiet_NaN();
  }
  const uint32_t binade = std::max(magnitude >> format.fraction_bits, 1U);
  return sign * std::ldexp(magnitude - ((binade - 1) << format.fraction_bits),
                           static_cast<int>(binade) - format.bias -
                               format.fraction_bits);
}

void StoreFloat(DType dtype, double value, std::byte* element) {
  if (dtype == DType::kFloat64) {
    std::memcpy(element, &value, sizeof(value));
  } else if (dtype == DType::kFloat32) {
    const auto single = static_cast<float>(value);
    std::memcpy(element, &single, sizeof(single));
  } else {
    const uint32_t bits = Narrow(dtype, value);
    std::memcpy(element, &bits, SizeOf(dtype));
  }
}

}  // namespace muster
