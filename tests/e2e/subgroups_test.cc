#include <csignal>

#include "tests/support/ranks.h"

namespace muster {
namespace {

class SubgroupsTest : public testing::TestWithParam<const char*> {
 protected:
  void Run(const std::function<void(const Group&)>& body) {
    const Ranks ranks(cluster_, GetParam(), [&](Rank& rank) {
      const Group group = rank.Join();
      body(group);
      done_.Arrive();
      done_.Await(4);
    });
  }

  Cluster cluster_{{.workers = WorkersOf(GetParam())}};
  Latch done_;
};

TEST_P(SubgroupsTest, OnlyMembersCreateOneAndItsRanksFollowTheList) {
  Run([](const Group& group) {
    if (group.rank() == 0) {
      EXPECT_THAT(
          group.Subgroup({3, 1}),
          FailsWith(Code::kInvalidArgument, "only those ranks may create it"));
    }
    if (group.rank() % 2 == 0) return;
    const Group first = group.Subgroup({3, 1}).value();
    const Group second = group.Subgroup({3, 1}).value();
    EXPECT_EQ(first.name(), "train/3,1");
    EXPECT_EQ(second.name(), "train/3,1#2");
    EXPECT_EQ(first.rank(), group.rank() == 3 ? 0 : 1);
    EXPECT_EQ(first.options().timeout, group.options().timeout);
    ExpectGoodAllReduce(first, 100'000);
    int value = group.rank();
    EXPECT_OK(second.Broadcast(Tensor(&value, DType::kInt32, {})));
    EXPECT_EQ(value, 3);
  });
}

TEST_P(SubgroupsTest, ErrorsNameTheTopGroupsRanksAndSpareTheParent) {
  Run([](const Group& group) {
    if (group.rank() != 0) {
      const Group outer = group.Subgroup({3, 2, 1}).value();
      const Group inner = outer.Subgroup({1, 2, 0}).value();
      int value = 0;
      EXPECT_THAT(group.rank() == 3
                      ? inner.Barrier()
                      : inner.AllReduce(Tensor(&value, DType::kInt32, {})),
                  AllOf(Blames("rank 3"), Says("ranks 1-2 ")));
      ExpectGoodAllReduce(outer);
      if (group.rank() != 1) {
        EXPECT_THAT(outer.Barrier({.timeout = absl::Seconds(2)}),
                    Blames("rank 1"));
      }
      EXPECT_OK(group.Barrier());
    } else {
      EXPECT_OK(group.Barrier());
    }
  });
}

TEST_P(SubgroupsTest, EndsWithItsParentAlsoWithoutTheCoordinator) {
  Latch formed;
  Latch killed;
  const Ranks ranks(cluster_, GetParam(), [&](Rank& rank) {
    const Group group = rank.Join();
    const Group half =
        group.Subgroup({rank.rank / 2 * 2, rank.rank / 2 * 2 + 1}).value();
    formed.Arrive();
    killed.Await();
    if (rank.rank == 0) group.Abort("a test");
    if (rank.rank == 3) {
      EXPECT_THAT(
          half.Barrier(),
          AllOf(Blames("rank 0"), Says("its parent group \"train\" has ended: "
                                       "a rank aborted (a test)")));
    }
    done_.Arrive();
    done_.Await(4);
  });
  formed.Await(4);
  cluster_.coordinator().Stop(SIGKILL);
  killed.Arrive();
}

TEST_P(SubgroupsTest, RankThatLeavesTheParentLeavesItToo) {
  Run([](const Group& group) {
    if (group.rank() < 2) return;
    const Group pair = group.Subgroup({2, 3}).value();
    ExpectGoodAllReduce(pair);
    if (group.rank() == 3) group.Leave();
    EXPECT_THAT(pair.Barrier(), Blames("rank 3"));
  });
}

TEST_P(SubgroupsTest, CreationNamesTheAbsentAndThoseWhoHaveGone) {
  Run([](const Group& group) {
    if (group.rank() == 3) group.Leave();
    if (group.rank() != 1) return;
    EXPECT_THAT(
        group.Subgroup({1, 2}, {.join_timeout = absl::Milliseconds(200)}),
        AllOf(Blames("rank 2"),
              FailsWith(Code::kDeadlineExceeded, "joined in time")));
    EXPECT_THAT(
        group.Subgroup({3, 1}),
        AllOf(Blames("rank 3"), FailsWith(Code::kAborted, "left its parent")));
    EXPECT_THAT(group.Subgroup({1, 1}),
                FailsWith(Code::kInvalidArgument, "has 1 twice"));
    EXPECT_THAT(
        group.Subgroup({1, 4}),
        FailsWith(Code::kInvalidArgument, "the parent has ranks 0 to 3"));
  });
}

TEST_P(SubgroupsTest, MembersMustAgreeOnTheList) {
  Latch refused;
  Run([&](const Group& group) {
    if (group.rank() > 1) return;
    const auto subgroup =
        group.Subgroup({0, 1, 2 + group.rank()}, {.name = "trio"});
    if (subgroup.status().code() == Code::kFailedPrecondition) {
      EXPECT_THAT(subgroup, AllOf(Says("ranks 0, 1, 2 of \"train\""),
                                  Says("ranks 0, 1, 3 of \"train\"")));
      refused.Arrive();
      group.Abort("the lists differ");
    }
    EXPECT_FALSE(subgroup.ok());
    refused.Await();
  });
}

INSTANTIATE_TEST_SUITE_P(Layouts, SubgroupsTest,
                         testing::Values("0000", "0123", "a01b"),
                         [](const auto& info) {
                           return std::string(info.param);
                         });

}  // namespace
}  // namespace muster
