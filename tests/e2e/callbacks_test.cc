// A collective that a callback starts meets its own counterpart, whatever the
// timing.

#include <numeric>
#include <random>
#include <thread>

#include "absl/synchronization/notification.h"
#include "muster/muster.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

// The sums for different numbers differ, so a wrong match shows in the result.
absl::Status SumNumbered(const Group& group, int number) {
  std::vector<int> value = {(group.rank() + 1) * 100'000 + number};
  absl::Status status = group.AllReduce(Tensor::Of(value)).Wait();
  const int size = group.size();
  if (status.ok()) {
    EXPECT_EQ(value[0], size * (size + 1) / 2 * 100'000 + size * number);
  }
  return status;
}

// Adds a callback, and returns a work that ends with its status.
Work AfterWork(const Work& work, std::function<absl::Status()> callback) {
  return Work::FromFuture(work.GetFuture().Then(
      [callback = std::move(callback)](
          const absl::StatusOr<TensorList>&) -> absl::StatusOr<TensorList> {
        if (absl::Status status = callback(); !status.ok()) return status;
        return TensorList();
      }));
}

Work SumAfter(const Work& work, const Group& group, int number) {
  return AfterWork(work, [=] { return SumNumbered(group, number); });
}

TEST(CallbacksTest, MatchThoughTheyRunInAnotherOrderOnEachRank) {
  OnLayouts(3, [](const Group& group) {
    constexpr int kCount = 12;
    absl::Notification may_go[kCount];
    std::vector<Work> callbacks;
    for (int i = 0; i < kCount; ++i) {
      callbacks.push_back(AfterWork(group.Barrier(), [&, i] {
        may_go[i].WaitForNotification();
        return SumNumbered(group, i);
      }));
    }
    std::vector<int> order(kCount);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, std::mt19937(group.rank()));
    // The program's own collectives look just like those of the callbacks.
    for (int i = 0; i < kCount; ++i) {
      may_go[order[i]].Notify();
      EXPECT_OK(SumNumbered(group, kCount + i));
    }
    for (const Work& callback : callbacks) EXPECT_OK(callback);
  });
}

TEST(CallbacksTest, ChainsAndCallbacksAddedByCallbacksMatch) {
  OnLayouts(2, [](const Group& group) {
    std::vector<Work> chains;
    for (int i = 0; i < 40; i += 4) {
      const Work outer = AfterWork(group.Barrier(), [&group, i] {
        const Work inner = SumAfter(group.Barrier(), group, i);
        if (group.rank() == 0) inner.Wait().IgnoreError();
        EXPECT_OK(SumNumbered(group, i + 1));
        return inner.Wait();
      });
      chains.push_back(outer);
      chains.push_back(SumAfter(SumAfter(outer, group, i + 2), group, i + 3));
    }
    for (const Work& chain : chains) EXPECT_OK(chain);
  });
}

TEST(CallbacksTest, MoreThanThereAreThreadsMayWaitForOneThatIsReadyLast) {
  RunGroup("00", [](const Group& group) {
    constexpr int kCount = 300;
    std::atomic<int> started = 0;
    std::vector<Work> callbacks;
    for (int i = 0; i < kCount; ++i) {
      callbacks.push_back(
          AfterWork(group.Recv({}, group.rank(), {.tag = i}), [&, i] {
            ++started;
            return SumNumbered(group, i);
          }));
    }
    std::vector<int> sent = {1};
    for (int i = kCount - 1; i >= 0; --i) {
      if (i == 0) {
        EXPECT_TRUE(Eventually([&] { return started == 256; }));
      }
      EXPECT_OK(group.Send(Tensor::Of(sent), group.rank(), {.tag = i}));
    }
    for (const Work& callback : callbacks) EXPECT_OK(callback);
  });
}

TEST(CallbacksTest, PendingTransferHoldsUpNoCallbackOfACollective) {
  RunGroup("01", [](const Group& group) {
    const Work late = SumAfter(group.Recv({}, group.rank()), group, 1);
    EXPECT_OK(SumAfter(group.Barrier(), group, 2));
    std::vector<int> sent = {1};
    EXPECT_OK(group.Send(Tensor::Of(sent), group.rank()));
    EXPECT_OK(late);
  });
}

TEST(CallbacksTest, ThoseOfDifferentSubgroupsMatchInTheParent) {
  OnLayouts(4, [](const Group& group) {
    const int rank = group.rank();
    const Group row = group.Subgroup({rank / 2 * 2, rank / 2 * 2 + 1}).value();
    const Group column = group.Subgroup({rank % 2, rank % 2 + 2}).value();
    std::vector<Work> callbacks;
    for (int i = 0; i < 20; i += 4) {
      callbacks.push_back(SumAfter(row.Barrier(), group, i));
      callbacks.push_back(SumAfter(column.Barrier(), group, i + 1));
      callbacks.push_back(SumAfter(group.Barrier(), row, i + 2));
      callbacks.push_back(SumAfter(row.Barrier(), column, i + 3));
    }
    for (const Work& callback : callbacks) EXPECT_OK(callback);
  });
}

TEST(CallbacksTest, OneThatStartsNothingNeedsNoCounterpartAndNeverWaits) {
  RunGroup("00", [](const Group& group) {
    const Work barrier = group.Barrier();
    if (group.rank() == 0) {
      absl::Notification second_ran;
      const Work first = AfterWork(barrier, [&] {
        second_ran.WaitForNotification();
        return absl::OkStatus();
      });
      EXPECT_OK(AfterWork(barrier, [] { return absl::OkStatus(); }));
      second_ran.Notify();
      EXPECT_OK(first);
    }
    EXPECT_OK(SumAfter(barrier, group, 1));
  });
}

TEST(CallbacksTest, WorkOnAfterACommitAndInTheNextGeneration) {
  OnLayouts(2, [](const Group& group) {
    EXPECT_OK(SumAfter(group.Barrier(), group, 1));
    EXPECT_TRUE(group.Commit(0, true).value().committed);
    const Group next = group.Reform().value();
    EXPECT_OK(SumAfter(next.Barrier(), next, 2));
  });
}

TEST(CallbacksTest, MistakeInOneNamesItsRankAndEndsTheGroup) {
  OnLayouts(3, [](const Group& group) {
    std::vector<int> values(group.rank() == 1 ? 3 : 2);
    const auto names_the_mistake = AllOf(
        Blames("rank 1"), FailsWith(Code::kFailedPrecondition, "int32[3]"));
    EXPECT_THAT(
        AfterWork(group.Barrier(),
                  [&] { return group.AllReduce(Tensor::Of(values)).Wait(); }),
        names_the_mistake);
    EXPECT_THAT(group.Recv({}, group.rank()), names_the_mistake);
  });
}

TEST(CallbacksTest, RankWhoseCallbackStartsNothingIsNamedAtTheTimeout) {
  for (const RankLayout layout : {"000", "a01"}) {
    const Cluster cluster({.workers = WorkersOf(layout)});
    Latch failed;
    const Ranks ranks(cluster, layout, [&](Rank& rank) {
      const Group group = rank.Join();
      const Work barrier = group.Barrier();
      if (rank.rank == 1) return failed.Await(2);
      EXPECT_THAT(
          AfterWork(
              barrier,
              [&] {
                return group.Barrier({.timeout = absl::Seconds(2)}).Wait();
              }),
          AllOf(Blames("rank 1"),
                FailsWith(Code::kDeadlineExceeded,
                          "a callback could not start its barrier")));
      failed.Arrive();
    });
  }
}

TEST(CallbacksTest, RankThatDiesBeforeItsFirstOneIsNamedWithoutATimeout) {
  for (const RankLayout layout : {"00", "a1"}) {
    const Cluster cluster({.workers = WorkersOf(layout)});
    Latch ready;
    Ranks ranks(cluster, layout, [&](Rank& rank) {
      rank.options.group_options.timeout = absl::Hours(1);
      const Group group = rank.Join();
      const Work barrier = group.Barrier();
      if (rank.rank == 1) {
        EXPECT_OK(barrier);
        ready.Arrive();
        Hang();
      }
      const Work callback = SumAfter(barrier, group, 1);
      EXPECT_TRUE(Eventually([&] { return callback.IsCompleted(); }));
      if (!callback.IsCompleted()) group.Abort("the test has failed");
      EXPECT_THAT(callback,
                  AllOf(Blames("rank 1"), FailsWith(Code::kAborted, "")));
    });
    ready.Await();
    cluster.AwaitCli({"status", "--json"}, "train/callbacks");
    ranks.Kill(1);
  }
}

TEST(CallbacksTest, WaitingForALaterOneThatStartsACollectiveIsExplained) {
  RunGroup("00", [](const Group& group) {
    const Work barrier = group.Barrier();
    ASSERT_OK(barrier);
    absl::Notification second_ended;
    const Work first = AfterWork(barrier, [&] {
      second_ended.WaitForNotification();
      return absl::OkStatus();
    });
    EXPECT_THAT(
        AfterWork(barrier,
                  [&] {
                    return group.Barrier({.timeout = absl::Seconds(1)}).Wait();
                  }),
        FailsWith(Code::kDeadlineExceeded,
                  "for an earlier callback to return"));
    second_ended.Notify();
    EXPECT_OK(first);
  });
}

// Starts an allreduce of one number through the C ABI.
muster_work* StartSumInC(const muster_group* group, int* value) {
  const muster_tensor tensor = {value, MUSTER_INT32};
  const muster_call call = {sizeof(call), "allreduce", &tensor, 1};
  muster_work* work = nullptr;
  EXPECT_EQ(muster_submit(group, &call, &work), nullptr);
  return work;
}

int SumInC(const muster_group* group, int value) {
  muster_work* work = StartSumInC(group, &value);
  EXPECT_EQ(muster_work_wait(work, -1), MUSTER_SUCCEEDED);
  muster_work_free(work);
  return value;
}

void RunPairInC(const std::function<void(const muster_group*, int)>& body) {
  const Cluster cluster;
  const Ranks ranks(cluster, "00", [&](Rank& rank) {
    muster_join_options options = {sizeof(options),
                                   "train",
                                   rank.rank,
                                   2,
                                   kJob,
                                   rank.options.worker.c_str()};
    options.timeout = absl::ToInt64Nanoseconds(rank.options.join_timeout);
    muster_group* group = nullptr;
    ASSERT_EQ(muster_join(&options, &group), nullptr);
    body(group, rank.rank);
    muster_group_free(group);
  });
}

TEST(CallbacksTest, TicketsOrderTheCallbacksOfABindingInC) {
  RunPairInC([](const muster_group* group, int rank) {
    constexpr int kCount = 6;
    int value = 1;
    muster_work* work = StartSumInC(group, &value);
    muster_ticket* tickets[kCount];
    for (int i = 0; i < kCount; ++i)
      ASSERT_EQ(muster_ticket_take(work, i, &tickets[i]), nullptr);
    // A ticket that is freed unused holds up no other.
    muster_ticket_free(tickets[0]);
    EXPECT_EQ(muster_ticket_first_tag(tickets[3]), 1);

    std::vector<std::thread> threads;
    for (int turn = 1; turn < kCount; ++turn) {
      threads.emplace_back([&, i = rank == 0 ? turn : kCount - turn] {
        muster_ticket_begin(tickets[i]);
        EXPECT_EQ(SumInC(group, i), 2 * i);
        muster_ticket_end(tickets[i]);
      });
      EXPECT_EQ(SumInC(group, 100 + turn), 200 + 2 * turn);
    }
    for (std::thread& thread : threads) thread.join();
    EXPECT_EQ(muster_ticket_first_tag(tickets[1]), -1);
    for (int i = 1; i < kCount; ++i) muster_ticket_free(tickets[i]);
    muster_work_free(work);
  });
}

TEST(CallbacksTest, OnDoneCallsOnAnotherThreadAndActsAsTheProgram) {
  RunPairInC([](const muster_group* group, int rank) {
    int value = rank + 1;
    muster_work* work = StartSumInC(group, &value);
    if (rank == 1) {
      muster_work_free(work);
      EXPECT_EQ(SumInC(group, 20), 30);
      return;
    }
    muster_error* error = muster_work_on_done(work, nullptr, nullptr);
    EXPECT_THAT(muster_error_message(error), HasSubstr("callback is NULL"));
    muster_error_free(error);

    absl::Notification called;
    std::function<void()> callback = [&, caller = std::this_thread::get_id()] {
      EXPECT_NE(std::this_thread::get_id(), caller);
      EXPECT_EQ(value, 3);
      EXPECT_EQ(SumInC(group, 10), 30);
      called.Notify();
    };
    ASSERT_EQ(muster_work_on_done(
                  work,
                  [](void* argument) {
                    (*static_cast<std::function<void()>*>(argument))();
                  },
                  &callback),
              nullptr);
    muster_work_free(work);
    called.WaitForNotification();
  });
}

}  // namespace
}  // namespace muster
