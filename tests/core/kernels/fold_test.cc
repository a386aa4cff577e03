// The SIMD kernels, on every instruction set that this processor has.

#include "core/kernels/local/fold.h"

#include <cmath>

#include "hwy/targets.h"
#include "tests/support/matchers.h"
#include "tests/support/reference.h"

namespace muster {
namespace {

using reference::Bits;

double FactorOf(ReduceOp op) { return op == ReduceOp::kPremulSum ? 0.75 : 1; }

class FoldTest : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  static std::vector<Bits> Run(ReduceOp op, DType from, DType to,
                               const std::vector<std::vector<Bits>>& operands) {
    const int64_t count = std::ssize(operands[0]);
    std::vector<std::string> arrays(operands.size());
    std::vector<const std::byte*> inputs;
    for (size_t i = 0; i < operands.size(); ++i) {
      inputs.push_back(reinterpret_cast<const std::byte*>(
          (arrays[i] = reference::Repeat(from, operands[i], count)).data()));
    }
    std::vector<std::byte> output(count * SizeOf(to));
    std::byte* const outputs[] = {output.data()};
    const Fold fold = {
        op, from, to, inputs, outputs, std::ssize(operands), FactorOf(op)};
    // Both parts end in a tail, and the second starts off any vector's bounds.
    fold.Run(0, 3);
    fold.Run(3, count - 3);
    std::vector<Bits> result(count);
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(&result[i], &output[i * SizeOf(to)], SizeOf(to));
    return result;
  }
};

TEST_P(FoldTest,
       EveryNarrowFloatWidensExactlyAndEveryNeighbourRoundsToNearestEven) {
  for (const DType narrow : {DType::kFloat16, DType::kBFloat16,
                             DType::kFloat8E4M3, DType::kFloat8E5M2}) {
    std::vector<Bits> all;
    std::vector<Bits> widened;
    std::vector<Bits> neighbours;
    for (Bits bits = 0; bits < Bits{1} << 8 * SizeOf(narrow); ++bits) {
      const double value = reference::Decode(narrow, all.emplace_back(bits));
      const Bits wide =
          widened.emplace_back(reference::Encode(DType::kFloat32, value));
      // Past the largest value, the step is that of the one before.
      const double next = reference::Decode(narrow, bits + 1);
      const double step = !std::isfinite(next)
                              ? value - reference::Decode(narrow, bits - 1)
                              : next - value;
      const Bits tie = reference::Encode(DType::kFloat32, value + step / 2);
      neighbours.insert(neighbours.end(), {wide, wide + 1, tie - 1, tie,
                                           tie + 1, bits << 16 | 0xffff});
    }
    EXPECT_TRUE(Run(ReduceOp::kSum, narrow, DType::kFloat32, {all}) == widened)
        << NameOf(narrow);
    const std::vector<Bits> narrowed =
        Run(ReduceOp::kSum, DType::kFloat32, narrow, {neighbours});
    for (size_t i = 0; i < neighbours.size(); ++i) {
      ASSERT_EQ(narrowed[i],
                reference::Encode(
                    narrow, reference::Decode(DType::kFloat32, neighbours[i])))
          << NameOf(narrow) << " of " << std::hex << neighbours[i];
    }
  }
}

TEST_P(FoldTest, ALoneNaNGetsThePlainBitsInEveryLane) {
  // More than the widest step and its tail.
  constexpr size_t kCount = 200;
  for (const DType dtype :
       {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
    const std::vector<Bits> ones(kCount, reference::Encode(dtype, 1));
    const Bits all_set = ~Bits{0} >> (64 - 8 * SizeOf(dtype));
    for (size_t at = 0; at < kCount; ++at) {
      std::vector<Bits> tainted = ones;
      tainted[at] = all_set;
      std::vector<Bits> expected(kCount, reference::Encode(dtype, 2));
      expected[at] = reference::Encode(dtype, std::nan(""));
      ASSERT_TRUE(Run(ReduceOp::kSum, dtype, dtype, {ones, tainted}) ==
                  expected)
          << NameOf(dtype) << " at " << at;
    }
  }
}

TEST_P(FoldTest, AnyBitsReduceAsTheReferenceDoes) {
  std::mt19937_64 random(7);
  for (const auto& [dtype, op] : reference::AllReductions()) {
    if (IsComplex(dtype)) continue;
    for (const size_t operands : {1, 2, 5}) {
      std::vector<std::vector<Bits>> arrays(operands);
      std::vector<Bits> expected;
      for (int i = 0; i < 600; ++i) {
        std::vector<Bits> column;
        const Bits sign = Bits{1} << (8 * SizeOf(dtype) - 1);
        for (std::vector<Bits>& array : arrays) {
          column.push_back(array.emplace_back(
              i % 3 == 0   ? random()
              : i % 3 == 1 ? reference::Draw(dtype, op, random)
                           : random() & sign));
        }
        expected.push_back(reference::Reduce(dtype, op, column, FactorOf(op)));
      }
      EXPECT_TRUE(Run(op, dtype, dtype, arrays) == expected)
          << NameOf(op) << " of " << operands << " " << NameOf(dtype);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, FoldTest,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& info) {
                           return std::string(hwy::TargetName(info.param));
                         });

}  // namespace
}  // namespace muster
