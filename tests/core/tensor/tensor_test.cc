#include <algorithm>
#include <numeric>
#include <random>

#include "core/tensor/shared_buffer.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

TEST(TensorTest, AnyRangeOfAnyStridedViewPacksInRowMajorOrder) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<int> memory(4000);
    std::iota(memory.begin(), memory.end(), 0);
    const auto draw = [&](int least, int most) {
      return std::uniform_int_distribution<int64_t>(least, most)(random);
    };
    const Shape shape = {draw(1, 4), draw(1, 4), draw(1, 4)};
    Shape strides = {draw(1, 2), 10, -100};
    std::shuffle(strides.begin(), strides.end(), random);
    std::vector<int> positions;
    for (int i = 0; i < shape[0]; ++i) {
      for (int j = 0; j < shape[1]; ++j) {
        for (int k = 0; k < shape[2]; ++k)
          positions.push_back(2000 + i * strides[0] + j * strides[1] +
                              k * strides[2]);
      }
    }
    const Tensor view(&memory[2000], DType::kInt32, shape, strides);
    const int64_t first = draw(0, view.count());
    std::vector<int> packed(draw(0, view.count() - first));
    view.Pack(first, std::ssize(packed),
              reinterpret_cast<std::byte*>(packed.data()));
    ASSERT_TRUE(
        std::equal(packed.begin(), packed.end(), positions.begin() + first));

    std::vector<int> expected = memory;
    for (int& position : packed) position = expected[position] = -position;
    view.Unpack(first, std::ssize(packed),
                reinterpret_cast<std::byte*>(packed.data()));
    ASSERT_EQ(memory, expected);
  }
}

TEST(TensorTest, StridesPastTheAddressSpaceAreAnError) {
  float value = 0;
  const auto check = [&](const Shape& shape, const Shape& strides) {
    return Tensor(&value, DType::kFloat32, shape, strides).Check();
  };
  constexpr int64_t kHalf = int64_t{1} << 44;
  EXPECT_OK(check({2, 2}, {kHalf, 1 - kHalf}));
  EXPECT_THAT(check({2, 2}, {kHalf, -kHalf}), Says("span more than 128 TiB"));
  for (const int64_t stride : {INT64_MIN, INT64_MAX}) {
    EXPECT_THAT(check({3}, {stride}), Says("span more than"));
    // These strides are never taken.
    EXPECT_OK(check({1, 2}, {stride, 0}));
    EXPECT_OK(check({3, 0}, {stride, 1}));
  }
}

TEST(TensorTest, ViewOutsideItsTensorIsAnError) {
  std::vector<float> values(6);
  EXPECT_OK(Tensor::Of(values).View(2, {2, 2}).Check());
  EXPECT_THAT(Tensor::Of(values).View(3, {2, 2}).Check(), Says("within"));
  EXPECT_THAT(Tensor::Of(values).View(-1, {1}).Check(), Says("within"));
}

TEST(SharedBufferTest, MoreThanTheMachineHasIsAnError) {
  EXPECT_THAT(AllocateShared(DType::kInt8, {kMaxTensorBytes}),
              FailsWith(Code::kResourceExhausted, "cannot allocate 1 TiB"));
}

TEST(SharedBufferTest, RemapKeepsTheContentsAndCutsOffOtherMappings) {
  const Tensor tensor = AllocateShared(DType::kInt32, {2}).value();
  const std::shared_ptr<SharedBuffer> buffer =
      SharedBuffer::Holding(tensor.View(1, {1}));
  const auto borrower = std::make_shared<int>();
  std::unique_ptr<SharedMemory> lent;
  std::vector<uint64_t> revoked;
  const auto id = buffer->Lend(
      [&](uint64_t, const Fd& fd) {
        return (lent = SharedMemory::Open(fd, SharedMemory::Pages::kReserved)
                           .value()) != nullptr;
      },
      borrower, [&](uint64_t old) { revoked.push_back(old); });
  lent->data()[0] = std::byte{7};
  ASSERT_OK(buffer->Remap());
  lent->data()[4] = std::byte{9};
  EXPECT_THAT(tensor.values<int>(), ElementsAre(7, 0));
  EXPECT_THAT(revoked, ElementsAre(id.value()));
  EXPECT_NE(buffer->id(), id);
}

}  // namespace
}  // namespace muster
