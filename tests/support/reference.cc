#include "tests/support/reference.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <complex>
#include <cstring>

namespace muster::reference {
namespace {

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;
  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  Bits top_exponent() const { return (Bits{1} << exponent_bits) - 1; }
};

FloatFormat FormatOf(DType dtype) {
  if (dtype == DType::kFloat8E4M3) return {4, 3};
  if (dtype == DType::kFloat8E5M2) return {5, 2};
  if (dtype == DType::kFloat16) return {5, 10};
  if (dtype == DType::kBFloat16) return {8, 7};
  return dtype == DType::kFloat32 ? FloatFormat{8, 23} : FloatFormat{11, 52};
}

Bits BitsAt(DType part, const std::string& element, int position) {
  Bits bits = 0;
  std::memcpy(&bits, element.data() + position * SizeOf(part), SizeOf(part));
  return bits;
}

double ReduceFloats(DType dtype, ReduceOp op, const std::vector<Bits>& operands,
                    double factor) {
  const auto accumulated = [&](double value) {
    return dtype == DType::kFloat64 ? value : static_cast<float>(value);
  };
  const auto less = [](double a, double b) {
    return a < b || (a == b && std::signbit(a) && !std::signbit(b));
  };
  const auto read = [&](Bits bits) {
    return accumulated(Decode(dtype, bits) * factor);
  };
  double result = read(operands[0]);
  for (size_t i = 1; i < operands.size(); ++i) {
    const double value = read(operands[i]);
    if (std::isnan(value) || std::isnan(result)) return std::nan("");
    if (op == ReduceOp::kSum || op == ReduceOp::kAvg ||
        op == ReduceOp::kPremulSum)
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
  // This format has no infinity, and one NaN of each sign.
  if (dtype == DType::kFloat8E4M3 && (bits & 0x7f) == 0x7f) return std::nan("");
  if (dtype != DType::kFloat8E4M3 && exponent == format.top_exponent())
    return bits % one != 0 ? std::nan("") : sign * HUGE_VAL;
  const auto significand =
      static_cast<double>(bits % one + (exponent == 0 ? 0 : one));
  return sign *
         std::ldexp(significand, std::max(static_cast<int>(exponent), 1) -
                                     format.bias() - format.fraction_bits);
}

Bits Encode(DType dtype, double value) {
  const FloatFormat format = FormatOf(dtype);
  // The largest value is 448. 464 is halfway to the next step, and still rounds
  // to 448, whose significand is even.
  if (dtype == DType::kFloat8E4M3 && !(std::abs(value) <= 464)) return 0x7f;
  const Bits infinity = dtype == DType::kFloat8E4M3
                            ? 0x7f
                            : format.top_exponent() << format.fraction_bits;
  if (std::isnan(value))
    return infinity | Bits{1} << (format.fraction_bits - 1);
  const Bits sign = std::signbit(value)
                        ? Bits{1}
                              << (format.exponent_bits + format.fraction_bits)
                        : 0;
  if (std::isinf(value)) return sign | infinity;
  const int exponent =
      std::max(value == 0 ? INT_MIN : std::ilogb(value), 1 - format.bias());
  // The significand's leading 1 is added to the exponent field. So is a carry
  // from rounding.
  const auto significand = static_cast<Bits>(std::nearbyint(
      std::ldexp(std::abs(value), format.fraction_bits - exponent)));
  return sign |
         std::min(infinity, (static_cast<Bits>(exponent + format.bias() - 1)
                             << format.fraction_bits) +
                                significand);
}

Bits Reduce(DType dtype, ReduceOp op, const std::vector<Bits>& operands,
            double factor) {
  if (IsFloat(dtype))
    return Encode(dtype, ReduceFloats(dtype, op, operands, factor));
  const int width = static_cast<int>(8 * SizeOf(dtype));
  const Bits mask = ~Bits{0} >> (64 - width);
  const Bits sign = NameOf(dtype)[0] == 'i' ? Bits{1} << (width - 1) : 0;
  const auto less = [&](Bits a, Bits b) { return (a ^ sign) < (b ^ sign); };
  const auto read = [&](Bits bits) {
    return dtype == DType::kBool ? Bits{(bits & mask) != 0} : bits & mask;
  };
  if (op == ReduceOp::kAvg) {
    __int128_t sum = 0;
    for (const Bits bits : operands)
      sum += __int128_t{read(bits) ^ sign} - sign;
    return read(static_cast<Bits>(sum / std::ssize(operands)));
  }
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
  return Encode(dtype,
                static_cast<double>(static_cast<int>(random() % 8001) - 4000) /
                    (SizeOf(dtype) == 1 ? 32 : 4));
}

std::string ReduceElements(DType dtype, ReduceOp op,
                           const std::vector<std::string>& operands,
                           double factor) {
  const DType part = PartOf(dtype);
  if (IsComplex(dtype) && op == ReduceOp::kProduct) {
    std::complex<double> product = 1;
    for (const std::string& operand : operands)
      product *= std::complex(Decode(part, BitsAt(part, operand, 0)),
                              Decode(part, BitsAt(part, operand, 1)));
    return Repeat(
        part, {Encode(part, product.real()), Encode(part, product.imag())}, 2);
  }
  std::vector<Bits> parts;
  for (int position = 0; position < SizeOf(dtype) / SizeOf(part); ++position) {
    std::vector<Bits> column;
    column.reserve(operands.size());
    for (const std::string& operand : operands)
      column.push_back(BitsAt(part, operand, position));
    parts.push_back(Reduce(part, op, column, factor));
  }
  return Repeat(part, parts, std::ssize(parts));
}

std::string DrawElement(DType dtype, ReduceOp op, std::mt19937_64& random) {
  const DType part = PartOf(dtype);
  if (!IsComplex(dtype) || op != ReduceOp::kProduct)
    return Repeat(part, {Draw(part, op, random), Draw(part, op, random)},
                  SizeOf(dtype) / SizeOf(part));
  // Products of these Gaussian primes are exact, and have no zero part whose
  // sign would depend on the order.
  const double sign = random() % 2 == 0 ? 1 : -1;
  const auto imaginary = static_cast<double>(1 + random() % 2);
  return Repeat(
      part,
      {Encode(part, sign * (imaginary + 1)), Encode(part, sign * imaginary)},
      2);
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
    for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kProduct})
      all.emplace_back(dtype, op);
    if (!IsComplex(dtype))
      all.insert(all.end(), {{dtype, ReduceOp::kMin}, {dtype, ReduceOp::kMax}});
    if (dtype != DType::kBool) all.emplace_back(dtype, ReduceOp::kAvg);
    if (IsFloat(dtype) || IsComplex(dtype)) {
      all.emplace_back(dtype, ReduceOp::kPremulSum);
    } else {
      for (const ReduceOp op :
           {ReduceOp::kBitAnd, ReduceOp::kBitOr, ReduceOp::kBitXor})
        all.emplace_back(dtype, op);
    }
  }
  return all;
}

}  // namespace muster::reference
