#include "tests/client/works.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

class PendingWorksTest : public testing::Test {
 protected:
  PendingWork& Add(const std::string& op, const NamedScalars& scalars = {},
                   bool blocked = false) {
    const auto work =
        MakeWork(op, AllocateHeap(DType::kInt32, {2}).value(),
                 works_.NextSequenceNumber(op != "allreduce"), scalars);
    if (blocked) work->Block();
    works_.Add(work);
    return *work;
  }
  PendingWork& AddSend(int peer, bool blocked = false) {
    return Add("send", {.arguments = {{"destination_rank", peer}}}, blocked);
  }
  // Sends all the transfers that may go, and returns their numbers.
  std::vector<int64_t> SendTransfers() {
    std::vector<int64_t> numbers;
    while (PendingWork* next = works_.NextTransfer()) {
      numbers.push_back(next->identity().sequence_number);
      works_.MarkSent(*next);
    }
    return numbers;
  }

  PendingWorks works_;
};

TEST_F(PendingWorksTest,
       BlockedCollectiveHoldsBackLaterCollectivesButNoTransfer) {
  PendingWork& first = Add("allreduce", {}, /*blocked=*/true);
  Add("allreduce");
  AddSend(1);
  EXPECT_EQ(works_.NextCollective(), nullptr);
  EXPECT_THAT(SendTransfers(), ElementsAre(0));
  first.blocked = false;
  EXPECT_EQ(works_.NextCollective(), &first);
}

TEST_F(PendingWorksTest, BlockedSendHoldsBackOnlyTheSendsToItsPeer) {
  PendingWork& first = AddSend(1, /*blocked=*/true);
  AddSend(1);
  AddSend(2);
  EXPECT_THAT(SendTransfers(), ElementsAre(2));
  first.blocked = false;
  works_.Resume(first);
  EXPECT_THAT(SendTransfers(), ElementsAre(0, 1));
}

TEST_F(PendingWorksTest, BlockedReceiveGoesAheadIntoATemporaryTensor) {
  const PendingWork& receive =
      Add("recv", {.arguments = {{"source_rank", 1}}}, /*blocked=*/true);
  EXPECT_THAT(SendTransfers(), ElementsAre(0));
  ASSERT_NE(receive.destination, nullptr);
  EXPECT_NE(receive.destination->data(), receive.tensors[0].data());
}

TEST_F(PendingWorksTest, WorkerCanEndOnlyTheOldestCollective) {
  PendingWork& first = Add("allreduce");
  PendingWork& second = Add("allreduce");
  works_.MarkSent(first);
  works_.MarkSent(second);
  EXPECT_EQ(works_.bytes_sent(), 16);
  EXPECT_EQ(works_.FindSent(second.id), nullptr);
  works_.Remove(first);
  EXPECT_EQ(works_.FindSent(second.id), &second);
  EXPECT_EQ(works_.bytes_sent(), 8);
}

TEST_F(PendingWorksTest, RemoveAllReturnsSentUnsentAndBlockedWorks) {
  works_.MarkSent(Add("allreduce"));
  Add("allreduce");
  AddSend(1, /*blocked=*/true);
  AddSend(2);
  EXPECT_EQ(works_.RemoveAll().size(), 4);
  EXPECT_EQ(works_.size(), 0);
  EXPECT_FALSE(works_.has_unsent());
}

}  // namespace
}  // namespace muster
