#include "tests/support/reference.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>

namespace muster::reference {
namespace {

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;
  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  Bits top_exponent() const { return (Bits{1} << exponent_bits) - 1; }
};

FloatFormat FormatOf(DType dtype) {
  if (dtype == DType::kFloat16) return {5, 10};
  if (dtype == DType::kBFloat16) return {8, 7};
  return dtype == DType::kFloat32 ? FloatFormat{8, 23} : FloatFormat{11, 52};
}

double ReduceFloats(DType dtype, ReduceOp op,
                    const std::vector<Bits>& operands) {
  const auto accumulated = [&](double value) {
    return dtype == DType::kFloat64 ? value : static_cast<float>(value);
  };
  const auto less = [](double a, double b) {
    return a < b || (a == b && std::signbit(a) && !std::signbit(b));
  };
  double result = Decode(dtype, operands[0]);
  for (size_t i = 1; i < operands.size(); ++i) {
    const double value = Decode(dtype, operands[i]);
    if (std::isnan(value) || std::isnan(result)) return std::nan("");
    if (op == ReduceOp::kSum || op == ReduceOp::kAvg)
      result = accumulated(result + value);
    if (op == ReduceOp::kProduct) result = accumulated(result * value);
    if (op == ReduceOp::kMin) result = std::min(result, value, less);
    if (op == ReduceOp::kMax) result = std::max(result, value, less);
  }
  return op == ReduceOp::kAvg
             ? accumulated(result / static_cast<double>(operands.size()))
             : result;
}

}  // namespace

double Decode(DType dtype, Bits bits) {
  const FloatFormat format = FormatOf(dtype);
  const Bits one = Bits{1} << format.fraction_bits;
  const Bits exponent = bits >> format.fraction_bits & format.top_exponent();
  const double sign =
      (bits >> (format.exponent_bits + format.fraction_bits) & 1) != 0 ? -1 : 1;
  if (exponent == format.top_exponent())
    return bits % one != 0 ? std::nan("") : sign * HUGE_VAL;
  const auto significand =
      static_cast<double>(bits % one + (exponent == 0 ? 0 : one));
  return sign *
         std::ldexp(significand, std::max(static_cast<int>(exponent), 1) -
                                     format.bias() - format.fraction_bits);
}

Bits Encode(DType dtype, double value) {
  const FloatFormat format = FormatOf(dtype);
  const Bits infinity = format.top_exponent() << format.fraction_bits;
  if (std::isnan(value))
    return infinity | Bits{1} << (format.fraction_bits - 1);
  const Bits sign = std::signbit(value)
                        ? Bits{1}
                              << (format.exponent_bits + format.fraction_bits)
                        : 0;
  if (std::isinf(value)) return sign | infinity;
  const int exponent =
      std::max(value == 0 ? INT_MIN : std::ilogb(value), 1 - format.bias());
  // The significand's leading one adds to the exponent's field, as a carry
  // does.
  const auto significand = static_cast<Bits>(std::nearbyint(
      std::ldexp(std::abs(value), format.fraction_bits - exponent)));
  return sign |
         std::min(infinity, (static_cast<Bits>(exponent + format.bias() - 1)
                             << format.fraction_bits) +
                                significand);
}

Bits Reduce(DType dtype, ReduceOp op, const std::vector<Bits>& operands) {
  if (IsFloat(dtype)) return Encode(dtype, ReduceFloats(dtype, op, operands));
  const int width = static_cast<int>(8 * SizeOf(dtype));
  const Bits mask = ~Bits{0} >> (64 - width);
  const Bits sign = NameOf(dtype)[0] == 'i' ? Bits{1} << (width - 1) : 0;
  const auto less = [&](Bits a, Bits b) { return (a ^ sign) < (b ^ sign); };
  const auto read = [&](Bits bits) {
    return dtype == DType::kBool ? Bits{(bits & mask) != 0} : bits & mask;
  };
  Bits result = read(operands[0]);
  for (size_t i = 1; i < operands.size(); ++i) {
    const Bits value = read(operands[i]);
    if (op == ReduceOp::kSum) result += value;
    if (op == ReduceOp::kProduct) result *= value;
    if (op == ReduceOp::kMin) result = std::min(result, value, less);
    if (op == ReduceOp::kMax) result = std::max(result, value, less);
    if (op == ReduceOp::kBitAnd) result &= value;
    if (op == ReduceOp::kBitOr) result |= value;
    if (op == ReduceOp::kBitXor) result ^= value;
    result = read(result);
  }
  return result;
}

Bits Draw(DType dtype, ReduceOp op, std::mt19937_64& random) {
  if (dtype == DType::kBool)
    return std::vector<Bits>{0, 1, 1, 200}[random() % 4];
  if (!IsFloat(dtype) || op == ReduceOp::kMin || op == ReduceOp::kMax)
    return random();
  if (random() % 64 == 0)
    return Encode(dtype, std::vector<double>{std::nan(""), HUGE_VAL, -HUGE_VAL,
                                             0.0, -0.0}[random() % 5]);
  if (op == ReduceOp::kProduct)
    return Encode(dtype,
                  std::vector<double>{1, -1, 2, 0.5, 3, -0.25}[random() % 6]);
  return Encode(
      dtype, static_cast<double>(static_cast<int>(random() % 8001) - 4000) / 4);
}

std::string Repeat(DType dtype, const std::vector<Bits>& pattern,
                   int64_t count) {
  std::string bytes;
  for (const Bits& bits : pattern)
    bytes.append(reinterpret_cast<const char*>(&bits), SizeOf(dtype));
  while (std::ssize(bytes) < count * SizeOf(dtype)) bytes += bytes;
  bytes.resize(count * SizeOf(dtype));
  return bytes;
}

std::vector<std::pair<DType, ReduceOp>> AllReductions() {
  std::vector<std::pair<DType, ReduceOp>> all;
  for (int type = 0; type < kDTypeCount; ++type) {
    const auto dtype = static_cast<DType>(type);
    for (const ReduceOp op :
         {ReduceOp::kSum, ReduceOp::kProduct, ReduceOp::kMin, ReduceOp::kMax})
      all.emplace_back(dtype, op);
    if (IsFloat(dtype)) {
      all.emplace_back(dtype, ReduceOp::kAvg);
    } else {
      for (const ReduceOp op :
           {ReduceOp::kBitAnd, ReduceOp::kBitOr, ReduceOp::kBitXor})
        all.emplace_back(dtype, op);
    }
  }
  return all;
}

}  // namespace muster::reference
