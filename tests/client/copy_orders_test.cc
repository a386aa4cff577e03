#include "client/cpp/shm/copy_orders.h"

#include <limits>
#include <vector>

#include "tests/support/matchers.h"

namespace muster {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST(CopyOrdersTest, OrderBeyondItsTensorsOrTheWindowIsRefused) {
  std::vector<int> longer = {1, 2, 3, 4};
  std::vector<int> shorter(3);
  std::vector<float> reals(4);
  std::vector<std::byte> window(12);
  const auto carry_out = [&](const CopyOrder& order) {
    return ExecuteCopyOrder(
        order, {Tensor::Of(longer), Tensor::Of(shorter), Tensor::Of(reals)},
        absl::MakeSpan(window));
  };
  constexpr uint32_t kWindow = CopyOrder::kWindow;
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  for (const CopyOrder& order :
       std::vector<CopyOrder>{{0, 0, 1, 0, kWindow, kWindow},
                              {0, 0, 1, 0, 3, kWindow},
                              {0, 0, 1, 0, 0, 3},
                              {0, 0, 1, 0, 0, 2},
                              {0, -1, 1, 0, 0, 1},
                              {0, 0, -1, 0, 0, 1},
                              {0, 1, 3, 0, 0, 1},
                              {0, kHuge, kHuge, 0, 0, 1},
                              {0, 0, 4, 0, 0, kWindow},
                              {0, 0, 1, 9, 0, kWindow},
                              {0, 0, 1, -1, kWindow, 0},
                              {0, 0, 1, kHuge, kWindow, 0}})
    EXPECT_THAT(carry_out(order), FailsWith(Code::kInvalidArgument, "a copy"));
  EXPECT_THAT(window, Each(std::byte{0}));

  EXPECT_OK(carry_out({0, 1, 2, 0, 0, 1}));
  EXPECT_THAT(shorter, ElementsAre(0, 2, 3));
}

}  // namespace
}  // namespace muster
