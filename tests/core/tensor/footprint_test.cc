#include "core/tensor/footprint.h"

#include <random>
#include <set>
#include <vector>

#include "gtest/gtest.h"

namespace muster {
namespace {

Tensor RandomView(std::mt19937& random, std::byte* middle) {
  constexpr DType kDTypes[] = {DType::kUInt8, DType::kFloat16, DType::kFloat32,
                               DType::kFloat64};
  Shape shape;
  Shape strides;
  for (uint32_t left = random() % 4; left > 0; --left) {
    shape.push_back(1 + static_cast<int64_t>(random() % 5));
    strides.push_back(static_cast<int64_t>(random() % 41) - 20);
  }
  return {middle + random() % 64, kDTypes[random() % 4], shape, strides};
}

// The address of each byte of each element.
std::vector<const std::byte*> ListBytes(const Tensor& tensor) {
  std::vector<const std::byte*> bytes;
  const int64_t size = SizeOf(tensor.dtype());
  for (int64_t element = 0; element < tensor.count(); ++element) {
    int64_t offset = tensor.contiguous() ? element : 0;
    int64_t rest = element;
    for (size_t d = 0; d < tensor.strides().size(); rest /= tensor.shape()[d++])
      offset += rest % tensor.shape()[d] * tensor.strides()[d];
    for (int64_t i = 0; i < size; ++i)
      bytes.push_back(tensor.data() + offset * size + i);
  }
  return bytes;
}

TEST(FootprintTest, AgreesWithAListOfAllBytes) {
  std::vector<std::byte> memory(8192);
  std::mt19937 random(1);
  for (int trial = 0; trial < 20'000; ++trial) {
    const Tensor a = RandomView(random, &memory[4096]);
    const Tensor b = RandomView(random, &memory[4096]);
    const std::vector<const std::byte*> of_a = ListBytes(a);
    const std::set<const std::byte*> distinct(of_a.begin(), of_a.end());
    bool shared = false;
    for (const std::byte* byte : ListBytes(b))
      shared |= distinct.contains(byte);
    ASSERT_EQ(Footprint(a).Overlaps(Footprint(b)),
              shared ? Sharing::kYes : Sharing::kNo)
        << trial;
    ASSERT_EQ(Footprint(a).OverlapsItself(),
              distinct.size() < of_a.size() ? Sharing::kYes : Sharing::kNo)
        << trial;
  }
}

// No memory is touched, so the views can be far larger than the array.
TEST(FootprintTest, DecidesHugeViewsThatInterleave) {
  float base[4];
  constexpr int64_t kRows = int64_t{1} << 35;
  const auto every = [&](int first, int64_t step) {
    return Footprint(Tensor(&base[first], DType::kFloat32, {kRows}, {step}));
  };
  EXPECT_EQ(every(0, 4).Overlaps(every(1, 4)), Sharing::kNo);
  EXPECT_EQ(every(0, 4).Overlaps(every(1, 6)), Sharing::kNo);
  EXPECT_EQ(every(0, 4).Overlaps(every(2, 6)), Sharing::kYes);
}

TEST(FootprintTest, IsEqualOnlyForTheSameElementsInTheSameOrder) {
  float base[24];
  const auto view = [&](const Shape& shape, const Shape& strides) {
    return Footprint(Tensor(base, DType::kFloat32, shape, strides));
  };
  EXPECT_TRUE(view({6}, {2}) == view({2, 1, 3}, {6, 5, 2}));
  EXPECT_TRUE(view({6}, {}) == view({2, 3}, {3, 1}));
  EXPECT_FALSE(view({2, 2}, {2, 1}) == view({2, 2}, {1, 2}));
}

}  // namespace
}  // namespace muster
