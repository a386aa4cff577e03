#include "core/kernels/local/simd_fold.h"

#include <limits>
#include <type_traits>

#include "core/runtime/bulk_copy.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/local/simd_fold.cc"
#include "hwy/foreach_target.h"

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace muster::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A Format loads and stores elements of type T as lanes of its Accumulator
// type. It converts narrow floats itself, because Highway truncates instead of
// rounding when it converts to bfloat16. Below AVX2, Highway also truncates to
// float16, and loses infinity and NaN in that conversion.
template <typename T>
struct Format {
  using Accumulator = T;
  template <class D>
  static HWY_INLINE auto Load(D d, const T* from) {
    return hn::LoadU(d, from);
  }
  template <class D>
  static HWY_INLINE void Store(D d, hn::Vec<D> v, T* to) {
    hn::StoreU(v, d, to);
  }
};

template <>
struct Format<bool> {
  using Accumulator = uint8_t;
  template <class D>
  static HWY_INLINE auto Load(D d, const bool* from) {
    return hn::Min(hn::LoadU(d, reinterpret_cast<const uint8_t*>(from)),
                   hn::Set(d, 1));
  }
  template <class D>
  static HWY_INLINE void Store(D d, hn::Vec<D> v, bool* to) {
    hn::StoreU(v, d, reinterpret_cast<uint8_t*>(to));
  }
};

template <class D>
HWY_INLINE auto LoadBits(D /*d*/, const uint16_t* from) {
  return hn::PromoteTo(hn::RebindToUnsigned<D>(),
                       hn::LoadU(hn::Rebind<uint16_t, D>(), from));
}

template <class D, class V>
HWY_INLINE void StoreBits(D /*d*/, V bits, uint16_t* to) {
  const hn::Rebind<uint16_t, D> d16;
  hn::StoreU(hn::DemoteTo(d16, hn::BitCast(hn::RebindToSigned<D>(), bits)), d16,
             to);
}

// Rounds each lane to nearest, with ties to even, so that the caller can drop
// its low kBits bits.
template <int kBits, class DU>
HWY_INLINE auto Round(DU du, hn::Vec<DU> bits) {
  constexpr uint32_t kHalf = 1U << (kBits - 1);
  const auto odd = hn::TestBit(bits, hn::Set(du, 2 * kHalf));
  return hn::Add(
      bits, hn::IfThenElse(odd, hn::Set(du, kHalf), hn::Set(du, kHalf - 1)));
}

template <int kBits, class DU>
HWY_INLINE auto RoundOff(DU du, hn::Vec<DU> bits) {
  return hn::ShiftRight<kBits>(Round<kBits>(du, bits));
}

template <>
struct Format<BFloat16> {
  using Accumulator = float;
  template <class D>
  static HWY_INLINE auto Load(D d, const BFloat16* from) {
    return hn::BitCast(d, hn::ShiftLeft<16>(LoadBits(d, &from->bits)));
  }
  template <class D>
  static HWY_INLINE void Store(D d, hn::Vec<D> v, BFloat16* to) {
    const hn::RebindToUnsigned<D> du;
    StoreBits(d, RoundOff<16>(du, hn::BitCast(du, v)), &to->bits);
  }

  // These avoid a shuffle when the order of the lanes does not matter. They
  // process enough elements for two vectors: half 0 holds the even elements,
  // and half 1 the odd ones.
  template <class D>
  static HWY_INLINE auto LoadHalf(D d, const BFloat16* from, int half) {
    const hn::RebindToUnsigned<D> du;
    const auto both = hn::LoadU(du, reinterpret_cast<const uint32_t*>(from));
    return hn::BitCast(d, half == 0 ? hn::ShiftLeft<16>(both)
                                    : hn::And(both, hn::Set(du, 0xffff0000)));
  }
  template <class D>
  static HWY_INLINE void StoreHalves(D /*d*/, const hn::Vec<D>* halves,
                                     BFloat16* to) {
    const hn::RebindToUnsigned<D> du;
    hn::StoreU(hn::OrAnd(RoundOff<16>(du, hn::BitCast(du, halves[0])),
                         Round<16>(du, hn::BitCast(du, halves[1])),
                         hn::Set(du, 0xffff0000)),
               du, reinterpret_cast<uint32_t*>(to));
  }
};

template <>
struct Format<Float16> {
  using Accumulator = float;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  template <class D>
  static HWY_INLINE auto Load(D d, const Float16* from) {
    return hn::PromoteTo(
        d, hn::LoadU(hn::Rebind<hwy::float16_t, D>(),
                     reinterpret_cast<const hwy::float16_t*>(from)));
  }
  template <class D>
  static HWY_INLINE void Store(D /*d*/, hn::Vec<D> v, Float16* to) {
    const hn::Rebind<hwy::float16_t, D> d16;
    hn::StoreU(hn::DemoteTo(d16, v), d16,
               reinterpret_cast<hwy::float16_t*>(to));
  }
#else
  template <class D>
  static HWY_INLINE auto Load(D d, const Float16* from) {
    const hn::RebindToUnsigned<D> du;
    const auto bits = LoadBits(d, &from->bits);
    // When the exponent and fraction are read as a float32, the value is too
    // small by a factor of 2^112, where 112 is the difference between the
    // exponent biases. This also holds for subnormals.
    const auto fields =
        hn::BitCast(d, hn::ShiftLeft<13>(hn::And(bits, hn::Set(du, 0x7fff))));
    const auto finite = hn::Mul(fields, hn::Set(d, 0x1p112F));
    const auto special =
        hn::Or(fields, hn::Set(d, std::numeric_limits<float>::infinity()));
    const auto magnitude =
        hn::IfThenElse(hn::Lt(finite, hn::Set(d, 65536.0F)), finite, special);
    return hn::CopySignToAbs(magnitude,
                             hn::BitCast(d, hn::ShiftLeft<16>(bits)));
  }
  template <class D>
  static HWY_INLINE void Store(D d, hn::Vec<D> v, Float16* to) {
    const hn::RebindToUnsigned<D> du;
    const auto magnitude = hn::Abs(v);
    const auto below = [&](float bound) HWY_ATTR {
      return hn::RebindMask(du, hn::Lt(magnitude, hn::Set(d, bound)));
    };
    // The lowest bit of the float32 0.5 has the same value as the lowest bit of
    // a subnormal float16, so adding 0.5 does the rounding.
    const auto half = hn::Set(d, 0.5F);
    const auto subnormal = hn::Sub(hn::BitCast(du, hn::Add(magnitude, half)),
                                   hn::BitCast(du, half));
    const auto normal = RoundOff<13>(
        du, hn::Sub(hn::BitCast(du, magnitude), hn::Set(du, 112U << 23)));
    const auto special =
        hn::IfThenElse(hn::RebindMask(du, hn::Eq(v, v)), hn::Set(du, 0x7c00),
                       hn::Set(du, 0x7e00));
    const auto bits =
        hn::IfThenElse(below(0x1p-14F), subnormal,
                       hn::IfThenElse(below(65536.0F), normal, special));
    StoreBits(d,
              hn::Or(bits, hn::And(hn::ShiftRight<16>(hn::BitCast(du, v)),
                                   hn::Set(du, 0x8000))),
              &to->bits);
  }
#endif
};

// Highway has no product for some widths of integer.
template <class D, class V>
HWY_INLINE V WrappingProduct(D d, V a, V b) {
  using T = hn::TFromD<D>;
  T left[hn::MaxLanes(D())];
  T right[hn::MaxLanes(D())];
  hn::StoreU(a, d, left);
  hn::StoreU(b, d, right);
  for (size_t i = 0; i < hn::Lanes(d); ++i) {
    left[i] = static_cast<T>(static_cast<uint64_t>(left[i]) *
                             static_cast<uint64_t>(right[i]));
  }
  return hn::LoadU(d, left);
}

template <ReduceOp kOp, class D, class V>
HWY_INLINE V Combine(D d, V a, V b) {
  constexpr bool kFloat = std::is_floating_point_v<hn::TFromD<D>>;
  if constexpr (kOp == ReduceOp::kSum) {
    return hn::Add(a, b);
  } else if constexpr (kOp == ReduceOp::kProduct && kFloat) {
    return hn::Mul(a, b);
  } else if constexpr (kOp == ReduceOp::kProduct) {
    return WrappingProduct(d, a, b);
  } else if constexpr (kFloat) {
    // If either operand is NaN, the result is NaN. Zeros of different signs
    // compare equal, so they need extra care to treat -0 as less than +0.
    const bool min = kOp == ReduceOp::kMin;
    const V picked = hn::IfThenElse(min ? hn::Lt(b, a) : hn::Lt(a, b), b, a);
    const V signed_zero = hn::IfThenElse(
        hn::Eq(a, b), min ? hn::Or(a, b) : hn::And(a, b), picked);
    return hn::IfThenElse(hn::Eq(b, b), signed_zero, b);
  } else if constexpr (kOp == ReduceOp::kMin) {
    return hn::Min(a, b);
  } else if constexpr (kOp == ReduceOp::kMax) {
    return hn::Max(a, b);
  } else if constexpr (kOp == ReduceOp::kBitAnd) {
    return hn::And(a, b);
  } else if constexpr (kOp == ReduceOp::kBitOr) {
    return hn::Or(a, b);
  } else {
    return hn::Xor(a, b);
  }
}

// Divides an average, and gives every NaN the same bits. Processors differ in
// which operand's NaN bits an instruction keeps.
template <class D, class V>
HWY_INLINE V Finish(D d, V v, int64_t divisor) {
  using T = hn::TFromD<D>;
  if constexpr (std::is_floating_point_v<T>) {
    if (divisor != 1) v = hn::Div(v, hn::Set(d, static_cast<T>(divisor)));
    return hn::IfThenElse(hn::Eq(v, v), v,
                          hn::Set(d, std::numeric_limits<T>::quiet_NaN()));
  } else {
    return v;
  }
}

// Checks several vectors for NaN with one comparison, by testing their sum.
template <int kVectors, class D>
HWY_INLINE bool MayHoldNaN(D d, const hn::Vec<D>* vectors) {
  if constexpr (std::is_floating_point_v<hn::TFromD<D>> && kVectors > 1) {
    auto sum = hn::Add(vectors[0], vectors[1]);
#pragma GCC unroll 8
    for (int i = 2; i < kVectors; ++i) sum = hn::Add(sum, vectors[i]);
    return !hn::AllTrue(d, hn::Eq(sum, sum));
  } else {
    return true;
  }
}

// Folds as many whole steps of kVectors as fit, and returns where it stopped.
// The partial results stay in registers across all inputs.
template <typename In, typename Out, ReduceOp kOp, int kVectors, class D>
HWY_INLINE int64_t FoldSteps(D d, const Fold& fold, int64_t at, int64_t end) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int64_t divisor = fold.op == ReduceOp::kAvg ? fold.divisor : 1;
  const absl::Span<const std::byte* const> inputs = fold.inputs;
  const absl::Span<const std::byte* const> rest = inputs.subspan(1);
  const absl::Span<std::byte* const> outputs = fold.outputs;
  const In* const leftmost = reinterpret_cast<const In*>(fold.inputs[0]);
  constexpr bool kInHalves = std::is_same_v<In, BFloat16> &&
                             std::is_same_v<Out, BFloat16> && kVectors > 1;
  constexpr int kStride = kInHalves ? 2 : 1;
  const auto load = [d, lanes](const In* from, int i) HWY_ATTR {
    if constexpr (kInHalves) {
      return Format<In>::LoadHalf(d, from + i / 2 * 2 * lanes, i % 2);
    } else {
      return Format<In>::Load(d, from + i * lanes);
    }
  };
  for (; at + kVectors * lanes <= end; at += kVectors * lanes) {
    if constexpr (kVectors > 1) {
      for (const std::byte* input : inputs) {
        const std::byte* ahead = input + at * sizeof(In) + kPrefetchBytes;
#pragma GCC unroll 8
        for (size_t line = 0; line < kVectors * lanes * sizeof(In);
             line += kCacheLineBytes)
          __builtin_prefetch(ahead + line);
      }
    }
    hn::Vec<D> partial[kVectors];
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i) partial[i] = load(leftmost + at, i);
    for (const std::byte* input : rest) {
      const In* from = reinterpret_cast<const In*>(input) + at;
#pragma GCC unroll 8
      for (int i = 0; i < kVectors; ++i)
        partial[i] = Combine<kOp>(d, partial[i], load(from, i));
    }
    if (divisor != 1 || MayHoldNaN<kVectors>(d, partial)) {
#pragma GCC unroll 8
      for (int i = 0; i < kVectors; ++i)
        partial[i] = Finish(d, partial[i], divisor);
    }
    for (std::byte* output : outputs) {
      Out* to = reinterpret_cast<Out*>(output) + at;
#pragma GCC unroll 8
      for (int i = 0; i < kVectors; i += kStride) {
        if constexpr (kInHalves) {
          Format<Out>::StoreHalves(d, &partial[i], to + i * lanes);
        } else {
          Format<Out>::Store(d, partial[i], to + i * lanes);
        }
      }
    }
  }
  return at;
}

template <typename In, typename Out, ReduceOp kOp>
void FoldWith(const Fold& fold, int64_t first, int64_t end) {
  using T = typename Format<In>::Accumulator;
  // If both types are narrow floats, use twice as many vectors, so that a step
  // covers as many bytes as for other types.
  constexpr int kVectors =
      sizeof(In) < sizeof(T) && sizeof(Out) < sizeof(T) ? 8 : 4;
  first =
      FoldSteps<In, Out, kOp, kVectors>(hn::ScalableTag<T>(), fold, first, end);
  FoldSteps<In, Out, kOp, 1>(hn::CappedTag<T, 1>(), fold, first, end);
}

template <typename In, typename Out>
void FoldFloats(const Fold& fold, int64_t first, int64_t end) {
  switch (fold.op) {
    case ReduceOp::kProduct:
      return FoldWith<In, Out, ReduceOp::kProduct>(fold, first, end);
    case ReduceOp::kMin:
      return FoldWith<In, Out, ReduceOp::kMin>(fold, first, end);
    case ReduceOp::kMax:
      return FoldWith<In, Out, ReduceOp::kMax>(fold, first, end);
    default:
      return FoldWith<In, Out, ReduceOp::kSum>(fold, first, end);
  }
}

template <typename Narrow>
void FoldNarrowFloats(const Fold& fold, int64_t first, int64_t end) {
  if (fold.input_type == DType::kFloat32)
    return FoldFloats<float, Narrow>(fold, first, end);
  if (fold.output_type == DType::kFloat32)
    return FoldFloats<Narrow, float>(fold, first, end);
  FoldFloats<Narrow, Narrow>(fold, first, end);
}

// Only MIN and MAX depend on the sign. The other ops use unsigned types, so
// that overflow wraps around.
template <typename T>
void FoldIntegers(const Fold& fold, int64_t first, int64_t end) {
  using U = std::make_unsigned_t<T>;
  switch (fold.op) {
    case ReduceOp::kMin:
      return FoldWith<T, T, ReduceOp::kMin>(fold, first, end);
    case ReduceOp::kMax:
      return FoldWith<T, T, ReduceOp::kMax>(fold, first, end);
    case ReduceOp::kProduct:
      return FoldWith<U, U, ReduceOp::kProduct>(fold, first, end);
    case ReduceOp::kBitAnd:
      return FoldWith<U, U, ReduceOp::kBitAnd>(fold, first, end);
    case ReduceOp::kBitOr:
      return FoldWith<U, U, ReduceOp::kBitOr>(fold, first, end);
    case ReduceOp::kBitXor:
      return FoldWith<U, U, ReduceOp::kBitXor>(fold, first, end);
    default:
      return FoldWith<U, U, ReduceOp::kSum>(fold, first, end);
  }
}

void FoldBools(const Fold& fold, int64_t first, int64_t end) {
  switch (fold.op) {
    case ReduceOp::kProduct:
    case ReduceOp::kMin:
    case ReduceOp::kBitAnd:
      return FoldWith<bool, bool, ReduceOp::kBitAnd>(fold, first, end);
    case ReduceOp::kBitXor:
      return FoldWith<bool, bool, ReduceOp::kBitXor>(fold, first, end);
    default:
      return FoldWith<bool, bool, ReduceOp::kBitOr>(fold, first, end);
  }
}

void FoldAny(const Fold& fold, int64_t first, int64_t end) {
  // In the order of DType.
  static constexpr void (*kByType[])(const Fold&, int64_t, int64_t) = {
      FoldBools,
      FoldIntegers<int8_t>,
      FoldIntegers<uint8_t>,
      FoldIntegers<int16_t>,
      FoldIntegers<uint16_t>,
      FoldIntegers<int32_t>,
      FoldIntegers<uint32_t>,
      FoldIntegers<int64_t>,
      FoldIntegers<uint64_t>,
      FoldNarrowFloats<Float16>,
      FoldNarrowFloats<BFloat16>,
      FoldFloats<float, float>,
      FoldFloats<double, double>,
  };
  static_assert(std::size(kByType) == static_cast<size_t>(DType::kFloat64) + 1);
  const DType narrower =
      fold.input_type == DType::kFloat32 ? fold.output_type : fold.input_type;
  kByType[static_cast<int>(narrower)](fold, first, end);
}

}  // namespace muster::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace muster {

HWY_EXPORT(FoldAny);

void SimdFold(const Fold& fold, int64_t first, int64_t count) {
  HWY_DYNAMIC_DISPATCH(FoldAny)(fold, first, first + count);
}

}  // namespace muster
#endif
