// Timeouts that are longer than the group's, and transfers that their caller
// times.

#include <csignal>

#include "muster/muster.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

constexpr absl::Duration kDistantTimeout = absl::Hours(24);
// What the caller says that it has waited.
constexpr absl::Duration kTimeWaited = absl::Seconds(7);

class TimeoutsTest : public testing::TestWithParam<const char*> {
 protected:
  void Run(const std::function<void(const Group&)>& body) {
    RunGroup(GetParam(), body);
  }

  Latch latch_;
};

TEST_P(TimeoutsTest, CallsOwnTimeoutMayBeLongerThanTheGroups) {
  Run([&](const Group& group) {
    constexpr absl::Duration kShort = absl::Milliseconds(100);
    ASSERT_OK(group.SetTimeout(kShort));
    if (group.rank() == 1) latch_.Await();
    std::vector<int> small = {group.rank() + 1};
    std::vector<int> large(1 << 20, group.rank() + 1);
    std::vector<int> sent = {group.rank()};
    std::vector<int> received = {-1};
    const int peer = 1 - group.rank();
    const std::vector<Work> works = {
        group.AllReduce(Tensor::Of(small), {.timeout = kDistantTimeout}),
        group.AllReduce(Tensor::Of(large), {.timeout = kDistantTimeout}),
        group.Send(Tensor::Of(sent), peer, {.timeout = kDistantTimeout}),
        group.Recv(Tensor::Of(received), peer, {.timeout = kDistantTimeout})};
    if (group.rank() == 0) {
      // The group's timeout would have ended them well within this wait.
      works[0].Wait(kShort + absl::Seconds(2)).IgnoreError();
      for (const Work& work : works) EXPECT_FALSE(work.IsCompleted());
      latch_.Arrive();
    }
    for (const Work& work : works) EXPECT_OK(work);
    EXPECT_THAT(small, ElementsAre(3));
    EXPECT_TRUE(large == std::vector<int>(large.size(), 3));
    EXPECT_THAT(received, ElementsAre(peer));
  });
}

TEST_P(TimeoutsTest, LongerOwnTimeoutRunsOutAndIsNamed) {
  Run([&](const Group& group) {
    if (group.rank() == 1) return latch_.Await();
    ASSERT_OK(group.SetTimeout(absl::Milliseconds(100)));
    EXPECT_THAT(group.Barrier({.timeout = absl::Seconds(1)}),
                AllOf(Blames("rank 1"),
                      FailsWith(Code::kDeadlineExceeded, "within 1s")));
    latch_.Arrive();
  });
}

TEST_P(TimeoutsTest, ExpiredTransferBlamesItsPeerOnBothRanks) {
  for (const bool send : {false, true}) {
    Run([&](const Group& group) {
      const auto has_expired =
          AllOf(Blames("rank 1"),
                FailsWith(Code::kDeadlineExceeded,
                          send ? "no receive matched a send within 7s"
                               : "no send matched a receive within 7s"));
      const Work other = group.Recv({}, group.rank(), {.tag = 9});
      if (group.rank() == 0) {
        std::vector<int> values = {1};
        const Work work = send ? group.Send(Tensor::Of(values), 1,
                                            {.timeout = kDistantTimeout})
                               : group.Recv(Tensor::Of(values), 1,
                                            {.timeout = kDistantTimeout});
        work.Expire(kTimeWaited);
        EXPECT_THAT(work, has_expired);
      }
      EXPECT_THAT(other, has_expired);
    });
  }
}

TEST_P(TimeoutsTest, TransferThatHasOvertakenAHeldOneExpiresAsItself) {
  Run([&](const Group& group) {
    if (group.rank() == 1) return latch_.Await();
    std::vector<int> values = {1};
    const Work first = group.Recv(Tensor::Of(values), 0, {.tag = 1});
    const Work held = group.Send(Tensor::Of(values), 0, {.tag = 2});
    const Work work = group.Recv({}, 1, {.tag = 3});
    work.Expire(kTimeWaited);
    EXPECT_THAT(work, AllOf(Blames("rank 1"),
                            Says("no send matched a receive within 7s")));
    EXPECT_THAT(first, Blames("rank 1"));
    EXPECT_THAT(held, Blames("rank 1"));
    latch_.Arrive();
  });
}

TEST_P(TimeoutsTest, SendThatWaitsForAnEarlierWorkBlamesWhoHoldsThatUp) {
  for (const bool collective : {true, false}) {
    Latch failed;
    Run([&](const Group& group) {
      if (group.rank() == 1) return failed.Await();
      std::vector<int> values = {1};
      const Work earlier = collective ? group.AllReduce(Tensor::Of(values))
                                      : group.Recv(Tensor::Of(values), 1);
      const Work held = group.Send(Tensor::Of(values), 1);
      // The coordinator follows only waits that the worker has seen for 1 s.
      held.Wait(absl::Seconds(2)).IgnoreError();
      held.Expire(absl::Seconds(1));
      EXPECT_THAT(
          held,
          AllOf(Blames("rank 1"), Says("waited for an earlier work"),
                FailsWith(Code::kDeadlineExceeded, "within 1s, since rank 1")));
      EXPECT_THAT(earlier, Blames("rank 1"));
      failed.Arrive();
    });
  }
}

TEST_P(TimeoutsTest, ReceiveThatHasItsDataAndWaitsForAnotherGroupExpires) {
  Run([&](const Group& group) {
    const Group other = group.Subgroup({0, 1}).value();
    std::vector<int> values = {group.rank()};
    if (group.rank() == 1) {
      EXPECT_OK(other.Send(Tensor::Of(values), 0));
      EXPECT_OK(other.Barrier());
      latch_.Await();
      EXPECT_OK(group.AllReduce(Tensor::Of(values)));
      return;
    }
    const Work earlier = group.AllReduce(Tensor::Of(values));
    const Work held = other.Recv(Tensor::Of(values), 1);
    EXPECT_OK(other.Barrier());
    held.Wait(absl::Seconds(2)).IgnoreError();
    held.Expire(absl::Seconds(1));
    EXPECT_THAT(held, AllOf(Blames("rank 1"),
                            FailsWith(Code::kDeadlineExceeded, "within 1s")));
    latch_.Arrive();
    EXPECT_OK(earlier);
    EXPECT_THAT(values, ElementsAre(1));
  });
}

TEST_P(TimeoutsTest, ExpiryIgnoresACollectiveAndAWorkThatHasEnded) {
  Run([&](const Group& group) {
    std::vector<int> values = {1};
    const Work transfer = group.rank() == 0 ? group.Recv(Tensor::Of(values), 1)
                                            : group.Send(Tensor::Of(values), 0);
    ASSERT_OK(transfer);
    transfer.Expire(kTimeWaited);
    if (group.rank() == 1) latch_.Await();
    const Work barrier = group.Barrier();
    barrier.Expire(kTimeWaited);
    latch_.Arrive();
    EXPECT_OK(barrier);
    ExpectGoodAllReduce(group);
  });
}

INSTANTIATE_TEST_SUITE_P(Layouts, TimeoutsTest,
                         testing::Values("00", "01", "a1"));

TEST(ExpiryTest, FrozenWorkerIsNamed) {
  for (const RankLayout layout : {"0", "a"}) {
    Cluster cluster;
    const pid_t worker = cluster.worker(0).pid();
    const Ranks ranks(cluster, layout, [&](Rank& rank) {
      const Group group = rank.Join();
      const Work work = group.Recv({}, 0, {.timeout = kDistantTimeout});
      ASSERT_OK(group.Barrier());
      Freeze(worker);
      work.Expire(kTimeWaited);
      EXPECT_THAT(work, FailsWith(Code::kDeadlineExceeded, "does not answer"));
      kill(worker, SIGCONT);
    });
  }
}

TEST(ExpiryTest, CAbiTakesNanoseconds) {
  const Cluster cluster;
  const Ranks ranks(cluster, "0", [](Rank& rank) {
    const muster_join_options options = {
        sizeof(options), "train", 0, 1, kJob, rank.options.worker.c_str()};
    muster_group* group = nullptr;
    ASSERT_EQ(muster_join(&options, &group), nullptr);
    const muster_argument source = {"source_rank", 0};
    const muster_call call = {sizeof(call), "recv", nullptr, 0,
                              nullptr,      0,      &source, 1};
    muster_work* work = nullptr;
    ASSERT_EQ(muster_submit(group, &call, &work), nullptr);
    muster_work_expire(work, 2'500'000'000);
    ASSERT_EQ(muster_work_wait(work, -1), MUSTER_FAILED);
    muster_error* error = muster_work_error(work);
    EXPECT_THAT(muster_error_message(error), HasSubstr("within 2.5s"));
    muster_error_free(error);
    muster_work_free(work);
    muster_group_free(group);
  });
}

}  // namespace
}  // namespace muster
