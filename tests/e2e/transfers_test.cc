// Sends and receives, within a worker, between workers and over gRPC.

#include <csignal>
#include <numeric>
#include <set>

#include "absl/time/clock.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

// More chunks than there are lanes.
constexpr int kLargeTransfer = 1'000'000;

class TransfersTest : public testing::TestWithParam<const char*> {
 protected:
  void Run(const std::function<void(const Group&)>& body) {
    const Ranks ranks(cluster_, GetParam(),
                      [&](Rank& rank) { body(rank.Join()); });
  }

  // Keeps a rank in the group until all three have arrived here.
  void Meet() {
    done_.Arrive();
    done_.Await(3);
  }

  Cluster cluster_{{.workers = WorkersOf(GetParam())}};
  Latch done_;
};

TEST_P(TransfersTest, TagsPickTheSendAndEqualTagsKeepTheirOrder) {
  Run([](const Group& group) {
    if (group.rank() == 0) {
      std::vector<int> values = {0, 1, 2, 3};
      std::vector<Work> sends;
      for (int& value : values)
        sends.push_back(group.Send(Tensor(&value, DType::kInt32, {}), 2,
                                   {.tag = value % 2 == 0 ? 7 : -7}));
      for (const Work& send : sends) EXPECT_OK(send);
      EXPECT_EQ(sends[3].sequence_number(), 3);
    } else if (group.rank() == 2) {
      std::vector<int> got;
      for (const int tag : {-7, -7, 7, 7})
        ASSERT_OK(group.Recv(Tensor(&got.emplace_back(), DType::kInt32, {}), 0,
                             {.tag = tag}));
      EXPECT_THAT(got, ElementsAre(1, 3, 0, 2));
    }
    const Work barrier = group.Barrier();
    EXPECT_OK(barrier);
    EXPECT_EQ(barrier.sequence_number(), 0);
  });
}

TEST_P(TransfersTest, AnySourceTellsWhoSentAndMayLeaveTheSizeOpen) {
  Run([](const Group& group) {
    if (group.rank() != 0) {
      const std::vector<int> values(
          static_cast<size_t>(group.rank()) * kLargeTransfer, group.rank());
      EXPECT_OK(group.Send(Tensor::Of(values), 0));
      return;
    }
    std::set<int> sources;
    for (int i = 0; i < 2; ++i) {
      const Work receive = group.Recv({});
      const TensorList got = receive.Result().value();
      const int source = receive.source_rank().value();
      sources.insert(source);
      EXPECT_EQ(std::ranges::count(got.at(0).values<int>(), source),
                source * kLargeTransfer);
    }
    EXPECT_THAT(sources, ElementsAre(1, 2));
  });
}

TEST_P(TransfersTest, PollingAloneSeesAReceiveComplete) {
  Run([](const Group& group) {
    std::vector<int> values(kLargeTransfer, group.rank());
    if (group.rank() == 1) return;
    const Work work = group.rank() == 0 ? group.Recv(Tensor::Of(values), 2)
                                        : group.Send(Tensor::Of(values), 0);
    ASSERT_TRUE(Eventually([&] { return work.IsCompleted(); }));
    EXPECT_TRUE(work.IsSuccess());
    EXPECT_EQ(std::ranges::count(values, 2), kLargeTransfer);
  });
}

TEST_P(TransfersTest, UnmatchedOnesHoldUpNothing) {
  Run([](const Group& group) {
    const int next = (group.rank() + 1) % 3;
    const int previous = (group.rank() + 2) % 3;
    // More than the arena holds, and a receive that is larger than the window.
    const std::vector<int> small(20'000, group.rank());
    std::vector<int> large(size_t{2} * kLargeTransfer);
    std::vector<Work> waiting = {
        group.Recv(Tensor::Of(large), previous, {.tag = 2})};
    for (int i = 0; i < 200; ++i)
      waiting.push_back(group.Send(Tensor::Of(small), next, {.tag = 1}));
    ExpectGoodAllReduce(group, kLargeTransfer);
    ExpectGoodAllReduce(group, 100'000);

    // And a collective that waits holds up no transfer.
    const std::optional<Work> early =
        group.rank() == 0 ? std::optional(group.Barrier()) : std::nullopt;
    const std::vector<int> own(large.size(), group.rank());
    EXPECT_OK(group.Send(Tensor::Of(own), next, {.tag = 2}));
    for (int i = 0; i < 200; ++i)
      EXPECT_EQ(group.Recv({}, previous, {.tag = 1})
                    .Result()
                    .value()[0]
                    .values<int>()
                    .back(),
                previous);
    for (const Work& work : waiting) EXPECT_OK(work);
    EXPECT_EQ(std::ranges::count(large, previous), large.size());
    EXPECT_OK(early.has_value() ? *early : group.Barrier());
  });
}

TEST_P(TransfersTest, SendThatDoesNotFitNamesThePairAndWritesNothing) {
  Run([&](const Group& group) {
    std::vector<int> values(4 + group.rank(), group.rank());
    const Work work = group.rank() == 0   ? group.Recv(Tensor::Of(values), 2)
                      : group.rank() == 2 ? group.Send(Tensor::Of(values), 0)
                                          : group.Barrier();
    EXPECT_THAT(work,
                AllOf(Blames("ranks 0, 2"),
                      FailsWith(Code::kFailedPrecondition, "sends int32[6]"),
                      Says("recv(from 2, int32[4])")));
    EXPECT_THAT(values, Each(group.rank()));
    Meet();
  });
}

TEST_P(TransfersTest, AbsentCounterpartIsNamedAtTheTimeout) {
  Run([&](const Group& group) {
    int value = 0;
    if (group.rank() == 0) {
      EXPECT_THAT(
          group.Send(Tensor(&value, DType::kInt32, {}), 2,
                     {.timeout = absl::Milliseconds(200)}),
          AllOf(Blames("rank 2"), FailsWith(Code::kDeadlineExceeded, "send #0"),
                Says("no receive matched a send within 200ms")));
    }
    Meet();
  });
}

TEST_P(TransfersTest, RankThatLeavesFailsOnlyTheTransfersThatNeedIt) {
  Latch left;
  Latch exchanged;
  Run([&](const Group& group) {
    if (group.rank() == 2) {
      group.Leave();
      return left.Arrive();
    }
    left.Await();
    std::vector<int> values(kLargeTransfer, group.rank());
    EXPECT_OK(group.rank() == 0 ? group.Recv(Tensor::Of(values))
                                : group.Send(Tensor::Of(values), 0));
    exchanged.Arrive();
    exchanged.Await(2);
    EXPECT_THAT(group.Recv({}, 2),
                AllOf(Blames("rank 2"), FailsWith(Code::kAborted, "left")));
  });
}

TEST_P(TransfersTest, ReceiveFromAnyRankFailsOnceAllOthersHaveGone) {
  Run([](const Group& group) {
    if (group.rank() != 0) return;
    EXPECT_THAT(group.Recv({}), Blames("ranks 1, 2"));
  });
}

TEST_P(TransfersTest, KilledCounterpartIsNamedAtOnce) {
  Latch waiting;
  Ranks ranks(cluster_, GetParam(), [&](Rank& rank) {
    const Group group = rank.Join();
    if (rank.rank == 2) {
      waiting.Arrive();
      Hang();
    }
    const Work receive = group.Recv({}, 2);
    waiting.Arrive();
    EXPECT_THAT(receive,
                AllOf(Blames("rank 2"), FailsWith(Code::kAborted, "died")));
  });
  waiting.Await(3);
  ranks.Kill(2);
}

TEST_P(TransfersTest, LedgerCountsThemApart) {
  Run([](const Group& group) {
    EXPECT_OK(group.Barrier());
    int value = 0;
    if (group.rank() == 1) return;
    EXPECT_OK(group.rank() == 0
                  ? group.Send(Tensor(&value, DType::kInt32, {}), 2, {.tag = 5})
                  : group.Recv({}, kAnySource, {.tag = 5}));
  });
  cluster_.AwaitCli({"works", kJob, "--rank", "0"},
                    "send(to 2, tag 5, int32[])");
  cluster_.AwaitCli({"works", kJob, "--rank", "0"}, "barrier()");
  cluster_.AwaitCli({"works", kJob, "--rank", "2"},
                    "recv(from any rank, tag 5)");
}

INSTANTIATE_TEST_SUITE_P(Layouts, TransfersTest,
                         testing::Values("000", "012", "a0b", "00a"),
                         [](const auto& info) {
                           return std::string(info.param);
                         });

TEST(TransfersWorkerTest, SenderThatStopsHoldsUpNoOther) {
  Latch stopped;
  const Cluster cluster;
  Ranks ranks(cluster, "000", [&](Rank& rank) {
    const Group group = rank.Join();
    std::vector<int> values(size_t{2} * kLargeTransfer);
    if (rank.rank == 1) {
      group.Send(Tensor::Of(values), 0);
      EXPECT_OK(group.Barrier());
      Hang();
    }
    EXPECT_OK(group.Barrier());
    stopped.Await();
    if (rank.rank == 0) group.Recv({}, 1);
    EXPECT_OK(rank.rank == 0 ? group.Recv(Tensor::Of(values), 2)
                             : group.Send(Tensor::Of(values), 0));
    stopped.Arrive();
    stopped.Await(3);
  });
  cluster.AwaitCli({"works", kJob, "--rank", "1", "--state", "succeeded"},
                   "barrier");
  Freeze(ranks.pid(1));
  stopped.Arrive();
  stopped.Await(3);
  ranks.Kill(1);
}

TEST(TransfersWorkerTest, KilledWorkerIsNamedByAReceiveThatWaits) {
  Cluster cluster({.workers = 2});
  Latch waiting;
  const Ranks ranks(cluster, "01", [&](Rank& rank) {
    const Group group = rank.Join();
    const Work receive = group.Recv({}, 1 - rank.rank);
    waiting.Arrive();
    EXPECT_THAT(receive, Blames("rank 1"));
  });
  waiting.Await(2);
  cluster.worker(1).Stop(SIGKILL);
}

// The threads of two groups hand one tensor back and forth. The Python tests
// cover the rule in depth; this one also runs under the sanitizers.
TEST(MemoryOrderTest, ChainAcrossGroupsOnOneTensorRunsInOrder) {
  OnLayouts(2, [](const Group& group) {
    const Group pair = group.Subgroup({0, 1}).value();
    const int peer = 1 - group.rank();
    std::vector<int64_t> values(40'000, group.rank());
    const Tensor tensor = Tensor::Of(values);
    std::vector<Work> works;
    for (int round = 0; round < 20; ++round) {
      for (const Group& each : {group, pair}) {
        works.push_back(each.Send(tensor, peer));
        works.push_back(each.Recv(tensor, peer));
      }
      works.push_back((round % 2 == 0 ? group : pair).AllReduce(tensor));
    }
    for (const Work& work : works) EXPECT_OK(work);
    EXPECT_THAT(values, testing::Each(int64_t{1} << 19));
  });
}

}  // namespace
}  // namespace muster
