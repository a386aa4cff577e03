#include "server/worker/collectives/executor.h"
#include "core/message/call_message.h"
#include "tests/support/matchers.h"
#include "tests/support/parse.h"

namespace muster {
namespace {

// One worker with two ranks.
class ExecutorTest : public testing::Test, public Executor::Listener {
 protected:
  bool MayStartCollective() override { return may_start_; }
  void SendEnvelope(int, absl::string_view, absl::string_view) override {
    ADD_FAILURE();
  }
  void WatchPeer(int) override { ADD_FAILURE(); }
  void OnMismatch() override {
    events_.emplace_back("mismatch");
    may_start_ = false;
  }
  void OnCollectiveEnded(const absl::Status& status) override {
    EXPECT_OK(status);
    if (executor_.queue().empty()) loop_.Stop();
  }
  void OnRetired(Executor::Retired collective) override {
    const Operand& tensor = collective.slot[0]->call.operands[0];
    events_.push_back(
        absl::StrCat("#", collective.sequence_number,
                     collective.succeeded ? " = " : " failed with ",
                     tensor.values<int>().back()));
  }

  // Submits a sum of `count` integers that all have this value.
  void Submit(int rank, int value, int count = 1,
              const std::string& more = "") {
    HeldCall held =
        HeldCall::Read(
            Parse<v1::BoxedCall>(absl::StrCat(
                "operator: 'allreduce' inputs { dtype: DTYPE_INT32 shape: ",
                count, " fill: ", value, " } ", more)),
            rank, 2, setting_.budget, setting_.job, /*chunks_follow=*/false)
            .value();
    auto submission = std::make_unique<Submission>(std::move(held.call),
                                                   std::move(held.context), 0);
    submission->memory.assign(held.memory.begin(), held.memory.end());
    executor_.Submit(rank, std::move(submission));
  }

  EventLoop loop_;
  ComputePool pool_{1};
  const Layout layout_ = {{0, 0}, {{0, 1}}};
  const WorkSetting setting_ = {layout_, pool_, MemoryBudget(int64_t{64} << 20),
                                "job"};
  ThreadCache runners_{1};
  Executor executor_{loop_, runners_, setting_, *this};
  bool may_start_ = true;
  std::vector<std::string> events_;
};

TEST_F(ExecutorTest, CollectivesRunInOrderOnceAllLocalRanksHaveArrived) {
  Submit(0, 1);
  Submit(0, 10);
  EXPECT_THAT(events_, IsEmpty());
  Submit(1, 2);
  EXPECT_THAT(events_, ElementsAre("#0 = 3"));
  Submit(1, 20);
  EXPECT_THAT(events_, ElementsAre("#0 = 3", "#1 = 30"));
}

TEST_F(ExecutorTest, LargeCollectiveRunsOnAThreadAndHoldsBackTheNext) {
  for (const int rank : {0, 1}) Submit(rank, 4, 1 << 20);
  for (const int rank : {0, 1}) Submit(rank, 5);
  EXPECT_TRUE(executor_.is_running());
  EXPECT_THAT(events_, IsEmpty());
  loop_.Run();
  EXPECT_THAT(events_, ElementsAre("#0 = 8", "#1 = 10"));
}

TEST_F(ExecutorTest, LongQueueLetsTheEventLoopRunInBetween) {
  may_start_ = false;
  for (int i = 0; i < 200; ++i) Submit(i % 2, 1);
  may_start_ = true;
  executor_.Advance();
  EXPECT_FALSE(executor_.queue().empty());
  loop_.Run();
  EXPECT_EQ(events_.size(), 100);
}

TEST_F(ExecutorTest, MismatchLeavesTheTensorsUnchanged) {
  Submit(0, 7);
  Submit(1, 7, 2);
  executor_.Close();
  EXPECT_THAT(events_, ElementsAre("mismatch", "#0 failed with 7"));
}

TEST_F(ExecutorTest, OriginsAreComparedOnlyIfACallWasReordered) {
  Submit(0, 1, 1, "origin { id: 5 }");
  Submit(1, 1);
  Submit(0, 1, 1, "origin { id: 5 }");
  Submit(1, 1, 1, "origin { reordered: true }");
  EXPECT_THAT(events_, ElementsAre("#0 = 2", "mismatch"));
}

TEST_F(ExecutorTest, GroupsTimeoutStartsWithTheTurnAndACallsOwnWithTheCall) {
  const WorkQueue& queue = executor_.queue();
  Submit(0, 1);
  Submit(0, 1);
  Submit(1, 1);
  EXPECT_EQ(queue.NextDeadline(absl::Hours(1)).first,
            queue.head_since() + absl::Hours(1));
  Submit(0, 1, 1, "timeout { seconds: 60 }");
  EXPECT_EQ(
      queue.NextDeadline(absl::Hours(1)),
      std::pair(queue.Find(0, 2)->time + absl::Minutes(1), absl::Minutes(1)));
}

}  // namespace
}  // namespace muster
