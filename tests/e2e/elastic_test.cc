#include <csignal>
#include <thread>

#include "core/base/clock.h"
#include "muster/store.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

JoinOptions Elastic(const Rank& rank, int least, int most) {
  JoinOptions options = rank.options;
  options.rank = options.size = std::nullopt;
  options.elasticity = {least, most, absl::Seconds(30)};
  return options;
}

Group JoinElastic(Rank rank, int least, int most) {
  rank.options = Elastic(rank, least, most);
  return rank.Join();
}

// The old rank of each rank of `next`, or -1.
std::vector<int> OldRanks(const Group& next, int own) {
  std::vector<int> ranks(next.size());
  EXPECT_OK(
      next.AllGather(Tensor::Of(ranks), Tensor(&own, DType::kInt32, {1})));
  return ranks;
}

absl::Status UntilFailure(const Group& group) {
  absl::Status status;
  while (status.ok()) status = group.Barrier().Wait();
  return status;
}

// No test here may depend on a lease or a timeout, unless it sets that.
class ElasticTest : public testing::TestWithParam<RankLayout> {
 protected:
  Cluster cluster_{
      {.workers = 2, .durable = true, .coordinator_flags = {"--lease", "1h"}}};
};

INSTANTIATE_TEST_SUITE_P(Layouts, ElasticTest,
                         testing::Values("0000", "0101", "a1b0"));

TEST_P(ElasticTest, SurvivorsKeepTheirOrderAndWaitForTheSlowButNotTheDead) {
  Latch failed;
  Ranks ranks(cluster_, GetParam(), [&](Rank& rank) {
    const Group group = JoinElastic(rank, 2, 4);
    EXPECT_THAT(group.new_ranks(), ElementsAre(0, 1, 2, 3));
    EXPECT_TRUE(group.Commit(7).value().committed);
    if (group.rank() == 1) _exit(0);
    EXPECT_THAT(UntilFailure(group), Blames("rank 1"));
    failed.Arrive();
    if (group.rank() == 0) {
      failed.Await(3);

      absl::SleepFor(absl::Milliseconds(300));
    }
    const Group next = group.Reform().value();
    EXPECT_EQ(next.generation(), 2);
    EXPECT_THAT(OldRanks(next, group.rank()), ElementsAre(0, 2, 3));
    EXPECT_THAT(next.new_ranks(), IsEmpty());
    EXPECT_EQ(next.committed_step(), 7);
  });
}

TEST_P(ElasticTest, RankThatDiesBetweenGenerationsIsNotWaitedFor) {
  Latch failed;
  const Ranks ranks(cluster_, GetParam(), [&](Rank& rank) {
    const Group group = JoinElastic(rank, 2, 4);
    if (group.rank() == 0) group.Abort("on purpose");
    EXPECT_THAT(UntilFailure(group), Blames("rank 0"));
    failed.Arrive();
    failed.Await(4);
    if (rank.rank == 3) _exit(0);
    EXPECT_EQ(group.Reform().value().size(), 3);
  });
}

TEST_P(ElasticTest, StepCountsOnlyIfAllVoteForItAndCanBeTriedAgain) {
  const Ranks ranks(cluster_, GetParam(), [&](Rank& rank) {
    const Group group = JoinElastic(rank, 4, 4);
    const Decision refused = group.Commit(1, group.rank() != 2).value();
    EXPECT_FALSE(refused.committed);
    EXPECT_THAT(refused.why_not,
                AllOf(Blames("rank 2"), Says("commit of step 1")));
    EXPECT_TRUE(group.Commit(1).value().committed);
    EXPECT_TRUE(group.Commit(1, false).value().committed);
    EXPECT_THAT(group.Commit(0), Says("must not decrease"));
    EXPECT_THAT(group.Commit(-1),
                FailsWith(Code::kInvalidArgument, "negative"));
    ExpectGoodAllReduce(group);
    if (group.rank() == 3) _exit(0);
    EXPECT_THAT(group.Commit(2).value().why_not,
                AllOf(Blames("rank 3"), Says("died")));
  });
}

TEST_P(ElasticTest, NewcomerIsAdmittedAtAStepBoundaryAndASpareWhenThereIsRoom) {
  Latch formed;
  Latch grown;
  const Ranks ranks(cluster_, GetParam(), [&](Rank& rank) {
    rank.options = Elastic(rank, 2, 3);
    rank.options.elasticity->last_call = absl::ZeroDuration();
    if (rank.rank == 2) formed.Await(2);
    if (rank.rank == 3) grown.Await(3);
    Group group = rank.Join();
    int64_t step = 0;
    if (rank.rank < 2) {
      formed.Arrive();
      while (!group.Commit(step++).value().should_grow)
        ExpectGoodAllReduce(group);
      group = group.Reform().value();
    }
    if (rank.rank < 3) {
      EXPECT_THAT(group.new_ranks(), ElementsAre(2));
      EXPECT_EQ(group.rank() == 2, rank.rank == 2);
      grown.Arrive();
      EXPECT_TRUE(Eventually([&] { return group.Waiting().value() == 1; }));
      EXPECT_FALSE(group.Commit(group.committed_step().value_or(0) + 1)
                       .value()
                       .should_grow);
      if (group.rank() == 0) _exit(0);
      // The rank that came last has not been given the state.
      group = group.Reform({.lacks_state = rank.rank == 2}).value();
    }
    EXPECT_EQ(group.generation(), 3);
    EXPECT_THAT(group.new_ranks(), ElementsAre(1, 2));
    ExpectGoodAllReduce(group);
  });
}

TEST_P(ElasticTest, JoinCommitAndReformWaitForTheCoordinator) {
  Latch ready;
  Latch down;
  const auto pause = [&](int round) {
    ready.Arrive();
    down.Await(round);
  };
  const Ranks ranks(cluster_, GetParam(), [&](Rank& rank) {
    pause(1);
    Group group = JoinElastic(rank, 2, 4);
    pause(2);
    ExpectGoodAllReduce(group);
    EXPECT_TRUE(group.Commit(0).value().committed);
    pause(3);
    const Group next = group.Reform().value();
    EXPECT_THAT(OldRanks(next, group.rank()), ElementsAre(0, 1, 2, 3));
    EXPECT_EQ(next.committed_step(), 0);
  });
  for (int round = 1; round <= 3; ++round) {
    ready.Await(4 * round);
    cluster_.coordinator().Stop(SIGKILL);
    down.Arrive();
    absl::SleepFor(absl::Milliseconds(200));
    cluster_.StartCoordinator();
  }
}

TEST_F(ElasticTest, DeadWorkerIsKnownWithoutItsLeaseAndItsRanksComeBackAsNew) {
  Latch joined;
  Latch shrunk;
  const Ranks ranks(cluster_, "001b", [&](Rank& rank) {
    Group group = JoinElastic(rank, 2, 4);
    joined.Arrive();
    if (rank.rank < 2) {
      // No collective has run, so no connection between the workers can break.
      EXPECT_THAT(group.Commit(0).value().why_not,
                  Says("worker \"w1\" is dead"));
      group = group.Reform().value();
      EXPECT_EQ(group.size(), 2);
      shrunk.Arrive();
      EXPECT_TRUE(Eventually([&] { return group.Waiting().value() == 2; }));
      EXPECT_OK(group.Barrier());
    } else {
      shrunk.Await(2);
      EXPECT_FALSE(group.Commit(0).value().committed);
    }
    group = group.Reform().value();
    EXPECT_THAT(group.new_ranks(), ElementsAre(2, 3));
    EXPECT_EQ(group.rank() < 2, rank.rank < 2);
    ExpectGoodAllReduce(group);
  });
  joined.Await(4);
  cluster_.worker(1).Stop(SIGKILL);
  shrunk.Await(2);
  cluster_.StartWorker(1);
}

TEST_F(ElasticTest, RankThatNeverVotesOrVotesOnAnotherStepIsNamed) {
  Latch left_behind;
  const Ranks ranks(cluster_, "001", [&](Rank& rank) {
    Group group = JoinElastic(rank, 2, 3);
    EXPECT_THAT(group.Commit(group.rank() == 1 ? 6 : 5).value().why_not,
                AllOf(Blames("rank 1"), Says("different steps")));
    group = group.Reform().value();
    EXPECT_OK(group.Barrier());
    if (group.rank() == 2) return left_behind.Await(2);
    EXPECT_OK(group.SetTimeout(absl::Seconds(1)));
    EXPECT_THAT(group.Commit(5).value().why_not,
                AllOf(Blames("rank 2"), Says("voted within 1s")));
    EXPECT_EQ(group.Reform().value().size(), 2);
    left_behind.Arrive();
  });
}

TEST_F(ElasticTest, SpareIsSentAwayWhenTheGroupFinishes) {
  Latch joined;
  const Ranks ranks(cluster_, "01", [&](Rank& rank) {
    if (rank.rank == 1) {
      joined.Await();
      EXPECT_THAT(Join("train", Elastic(rank, 1, 2)),
                  FailsWith(Code::kFailedPrecondition, "has sizes 1 to 1"));
      EXPECT_THAT(Join("train", Elastic(rank, 1, 1)),
                  FailsWith(Code::kOutOfRange, "has finished"));
      setenv("MUSTER_RESTARTS", "1", 1);
      EXPECT_THAT(Join("train", Elastic(rank, 1, 1)),
                  FailsWith(Code::kOutOfRange, "has finished"));
      setenv("MUSTER_RESTARTS", "0", 1);
      EXPECT_OK(Join("train", Elastic(rank, 1, 1)));
      return;
    }
    const Group group = JoinElastic(rank, 1, 1);
    joined.Arrive();
    EXPECT_TRUE(Eventually([&] { return group.Waiting().value() == 1; }));
    EXPECT_THAT(group.Subgroup({0}).value().Reform(),
                Says("ends with its parent"));
  });
}

TEST_F(ElasticTest, GroupOfFixedSizeWaitsForAReplacementAndKeepsItsRanks) {
  Latch failed;
  const Ranks ranks(cluster_, "011", [&](Rank& rank) {
    const int own = rank.rank;
    rank.options.size = 2;
    rank.options.rank = own % 2;
    if (own == 2) failed.Await();
    Group group = rank.Join();
    if (own == 0) _exit(0);
    if (own == 1) {
      EXPECT_THAT(group.Barrier(), Blames("rank 0"));
      EXPECT_THAT(group.Reform({.join_timeout = absl::Milliseconds(100)}),
                  Blames("rank 0"));
      failed.Arrive();
      group = group.Reform().value();
    }
    EXPECT_EQ(group.rank(), own % 2);
    EXPECT_THAT(group.new_ranks(), ElementsAre(0));
    EXPECT_EQ(group.state_rank(), 1);
    ExpectGoodAllReduce(group);
  });
}

TEST(LeaseTest,
     FrozenWorkerIsLostDespiteALongTimeoutAndCannotTouchTheNextGeneration) {
  Cluster cluster({.workers = 2, .coordinator_flags = {"--lease", "3s"}});
  Latch joined;
  Latch frozen;
  Latch noticed;
  const Ranks ranks(cluster, "001b", [&](Rank& rank) {
    rank.options.group_options.timeout = absl::Hours(1);
    Group group = JoinElastic(rank, 2, 4);
    ExpectGoodAllReduce(group);
    joined.Arrive();
    frozen.Await();
    // The frozen worker will find this when it wakes.
    if (rank.rank == 2) {
      EXPECT_OK(group.SetTimeout(absl::Minutes(59)));
    }
    EXPECT_THAT(group.Barrier(), Says("\"w1\""));
    if (rank.rank < 2) group = group.Reform().value();
    noticed.Arrive();
    if (rank.rank < 2) {
      EXPECT_TRUE(Eventually([&] { return group.Waiting().value() == 2; }));
      ExpectGoodAllReduce(group);
      EXPECT_EQ(group.options().timeout, absl::Hours(1));
    }
    group = group.Reform().value();
    EXPECT_THAT(group.new_ranks(), ElementsAre(2, 3));
    ExpectGoodAllReduce(group);
  });
  joined.Await(4);
  Freeze(cluster.worker(1).pid());
  frozen.Arrive();
  noticed.Await(4);
  kill(cluster.worker(1).pid(), SIGCONT);
}

TEST(LeaseTest, NeitherASlowRankNorAFrozenCoordinatorEvictsAnyone) {
  Cluster cluster({.workers = 2, .coordinator_flags = {"--lease", "2s"}});
  Latch joined;
  Latch thawed;
  const Ranks ranks(cluster, "01", [&](Rank& rank) {
    const Group group = JoinElastic(rank, 1, 2);
    joined.Arrive();
    if (group.rank() == 1) thawed.Await();
    ExpectGoodAllReduce(group);
    EXPECT_TRUE(group.Commit(0).value().committed);
  });
  joined.Await(2);
  Freeze(cluster.coordinator().pid());
  absl::SleepFor(absl::Seconds(3));
  kill(cluster.coordinator().pid(), SIGCONT);
  absl::SleepFor(absl::Seconds(3));
  thawed.Arrive();
}

TEST(DrainTest, CollectiveThatIsRunningFinishesAndTheNextNamesTheWorker) {
  Cluster cluster({.workers = 2});
  Latch submitted;
  Ranks ranks(cluster, "01", [&](Rank& rank) {
    const Group group = rank.Join();
    std::vector<int> values(16 << 20, 1);
    EXPECT_OK(group.Barrier());
    const Work work = group.AllReduce(Tensor::Of(values));
    // With its rank stopped, the kernel cannot finish.
    if (rank.rank == 1) raise(SIGSTOP);
    submitted.Arrive();
    EXPECT_OK(work);
    EXPECT_TRUE(values == std::vector<int>(values.size(), 2));
    EXPECT_THAT(group.Barrier(),
                AllOf(Blames("rank 1"), Says("worker \"w1\" is stopping")));
  });
  submitted.Await();
  cluster.AwaitCli({"works", kJob, "--rank", "1"}, "running");
  kill(cluster.worker(1).pid(), SIGTERM);
  absl::SleepFor(absl::Seconds(1));
  kill(ranks.pid(1), SIGCONT);
  EXPECT_EQ(cluster.worker(1).Wait(), 0);
}

}  // namespace
}  // namespace muster
