#include <sys/socket.h>

#include "core/shm/channel.h"
#include "tests/client/works.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

class TensorPlacementTest : public testing::Test {
 protected:
  TensorPlacementTest() {
    int ends[2];
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    socket_ = Fd(ends[0]);
    worker_socket_ = Fd(ends[1]);
  }
  ~TensorPlacementTest() override { buffers_->Close(); }

  static std::shared_ptr<PendingWork> Sum(int64_t bytes) {
    return MakeWork("allreduce", AllocateHeap(DType::kUInt8, {bytes}).value());
  }

  Fd socket_;
  Fd worker_socket_;
  std::vector<std::byte> arena_{Channel::kArenaBytes +
                                Channel::kSendArenaBytes};
  const std::shared_ptr<BufferRegistry> buffers_ =
      std::make_shared<BufferRegistry>(socket_);
  TensorPlacement placement_{arena_.data(), *buffers_};
};

TEST_F(TensorPlacementTest, SmallTensorIsCopiedThroughTheArena) {
  int value = 3;
  const auto work = MakeWork("allreduce", Tensor(&value, DType::kInt32, {1}));
  ASSERT_TRUE(placement_.Place(*work));
  ASSERT_EQ(work->placements[0].buffer, Placement::kArena);
  *reinterpret_cast<int*>(&arena_[work->placements[0].offset]) *= 4;
  EXPECT_EQ(value, 3);
  placement_.Collect(*work);
  EXPECT_EQ(value, 12);
}

TEST_F(TensorPlacementTest, TensorLargerThanASliceIsStaged) {
  const auto work = Sum(kSliceBytes + 1);
  ASSERT_TRUE(placement_.Place(*work));
  EXPECT_EQ(work->placements[0].buffer, Placement::kStaged);
}

TEST_F(TensorPlacementTest, ViewOfASharedBufferIsUsedInPlace) {
  const Tensor shared = AllocateShared(DType::kInt32, {100}).value();
  const auto work =
      MakeWork("allreduce", Tensor(shared.data() + 40, DType::kInt32, {5}));
  ASSERT_TRUE(placement_.Place(*work));
  EXPECT_EQ(work->placements[0].buffer, SharedBuffer::Holding(shared)->id());
  EXPECT_EQ(work->placements[0].offset, 40);
}

TEST_F(TensorPlacementTest, FullArenaDelaysCollectivesButNoSend) {
  std::vector<std::shared_ptr<PendingWork>> placed;
  while (std::ssize(placed) < Channel::kArenaBytes / kSliceBytes)
    ASSERT_TRUE(placement_.Place(*placed.emplace_back(Sum(kSliceBytes))));
  const auto next = Sum(kSliceBytes);
  EXPECT_FALSE(placement_.Place(*next));
  EXPECT_TRUE(placement_.Place(*MakeWork(
      "send", next->tensors[0], 0, {.arguments = {{"destination_rank", 1}}})));
  for (const auto& work : placed) placement_.Collect(*work);
  EXPECT_TRUE(placement_.Place(*next));
}

}  // namespace
}  // namespace muster
