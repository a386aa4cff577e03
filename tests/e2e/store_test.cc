// The SDK's Store against a coordinator process.

#include <sys/resource.h>

#include "muster/store.h"

#include <csignal>
#include <future>
#include <thread>

#include "absl/time/clock.h"
#include "tests/support/cluster.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

class StoreTest : public testing::Test {
 protected:
  Store Connect(const std::string& job = kJob) const {
    return Store::Connect({.coordinator = cluster_.address(),
                           .job = job,
                           .timeout = absl::Seconds(30)})
        .value();
  }

  Cluster cluster_{{.workers = 0, .durable = true}};
  Store store_ = Connect();
};

TEST_F(StoreTest, EveryCallReachesTheCoordinator) {
  ASSERT_OK(store_.Set("a\0b"s, "\0\xff"s));
  ASSERT_OK(store_.Set("", ""));
  ASSERT_OK(store_.Append("a\0b"s, "c"));
  EXPECT_EQ(store_.Get("a\0b"s).value(), "\0\xff"s + "c");
  EXPECT_EQ(store_.Add("n", -3).value(), -3);
  EXPECT_EQ(store_.CompareSet("n", "-3", "x").value(), "x");
  EXPECT_THAT(store_.Add("n", 1), FailsWith(Code::kFailedPrecondition,
                                            "\"n\" is not a 64-bit integer"));
  ASSERT_OK(store_.MultiSet({{"m", "1"}, {"m", "2"}}));
  EXPECT_THAT(store_.MultiGet({"m", ""}).value(), ElementsAre("2", ""));
  ASSERT_OK(store_.QueuePush("q", "first"));
  EXPECT_TRUE(store_.Check({"q", "m"}).value());
  EXPECT_EQ(store_.QueueLength("q").value(), 1);
  EXPECT_EQ(store_.Count().value(), 4);
  EXPECT_THAT(store_.List().value(), ElementsAre("", "a\0b"s, "m", "n"));
  EXPECT_EQ(store_.QueuePop("q").value(), "first");
  EXPECT_THAT(store_.QueuePop("q", /*block=*/false),
              FailsWith(Code::kNotFound, "empty"));
  EXPECT_TRUE(store_.Delete("m").value());
  EXPECT_FALSE(store_.Delete("m").value());
  EXPECT_EQ(Connect("another job").Count().value(), 0);
}

TEST_F(StoreTest, LimitsGiveErrorsAndKeepTheConnection) {
  const std::string largest(8 << 20, 'v');
  ASSERT_OK(store_.Set(std::string(8191, 'k'), largest));
  EXPECT_TRUE(store_.Get(std::string(8191, 'k')).value() == largest);
  EXPECT_THAT(store_.Set(std::string(8192, 'k'), ""),
              FailsWith(Code::kInvalidArgument, "8192 bytes"));
  EXPECT_THAT(store_.Append(std::string(8191, 'k'), "v"),
              FailsWith(Code::kInvalidArgument, "the limit is 8388608"));
  EXPECT_THAT(store_.Set("k", std::string(65 << 20, 'v')),
              FailsWith(Code::kInvalidArgument, "the limit is"));
  EXPECT_THAT(store_.Set("\xff", ""),
              FailsWith(Code::kInvalidArgument, "not UTF-8"));
  EXPECT_EQ(store_.Count().value(), 1);
}

TEST_F(StoreTest, PeekGivesAllValuesOrNone) {
  const std::string large(64 << 10, 'v');
  ASSERT_OK(store_.MultiSet({{"a", "1"}, {"empty", ""}, {"large", large}}));
  // On a busy machine a peek may give up.
  const auto gives = [&](const std::vector<std::string>& keys,
                         const std::vector<std::string>& values) {
    return Eventually([&] { return store_.Peek(keys) == values; });
  };
  EXPECT_TRUE(gives({"a", "empty", "a"}, {"1", "", "1"}));
  EXPECT_TRUE(gives({"large"}, {large}));
  EXPECT_TRUE(store_.Peek({"a", "missing"}).empty());
  EXPECT_TRUE(store_.Peek({"a", "large"}).empty());
  EXPECT_TRUE(store_.MultiGet({"a", "large"}).value()[1] == large);
  EXPECT_THAT(store_.Get(std::string(8192, 'k')),
              FailsWith(Code::kInvalidArgument, "8192 bytes"));
  EXPECT_THAT(store_.WithTimeout(absl::Seconds(-1)).Get("a"),
              FailsWith(Code::kInvalidArgument, "timeout"));
  EXPECT_TRUE(gives({"a"}, {"1"}));
}

TEST_F(StoreTest, LateAnswerToAPeekIsNeverTakenForTheNext) {
  ASSERT_OK(store_.MultiSet({{"a", "1"}, {"b", "2"}}));
  EXPECT_EQ(store_.Get("a").value(), "1");
  Freeze(cluster_.coordinator().pid());
  EXPECT_TRUE(store_.Peek({"a"}).empty());
  kill(cluster_.coordinator().pid(), SIGCONT);
  EXPECT_EQ(store_.Get("b").value(), "2");
  cluster_.StartCoordinator();
  ASSERT_OK(Connect().Set("b", "3"));
  EXPECT_EQ(store_.Get("b").value(), "3");
}

TEST_F(StoreTest, ListReadsAllPages) {
  std::vector<std::pair<std::string, std::string>> entries;
  for (int i = 0; i < 2500; ++i)
    entries.emplace_back(absl::StrCat("key/", 1000 + i), "");
  ASSERT_OK(store_.MultiSet(entries));
  EXPECT_EQ(store_.List("key/").value().size(), 2500);
  EXPECT_EQ(store_.List("key/2").value().size(), 1000);
}

TEST_F(StoreTest, WaitThatTimesOutLeavesTheClientUsable) {
  EXPECT_THAT(store_.WithTimeout(absl::Milliseconds(50)).Get("late"),
              FailsWith(Code::kDeadlineExceeded, "for key \"late\""));
  EXPECT_THAT(store_.WithTimeout(absl::ZeroDuration()).Wait({"late", "later"}),
              FailsWith(Code::kDeadlineExceeded, "keys \"late\", \"later\""));
  ASSERT_OK(store_.Set("late", "1"));
  ASSERT_OK(store_.Set("other", "2"));
  EXPECT_EQ(store_.Get("other").value(), "2");
}

TEST_F(StoreTest, ThreadsCountOnceThoughTheCoordinatorIsKilled) {
  constexpr int kThreads = 8;
  std::atomic<bool> stop = false;
  std::atomic<int64_t> added = 0;
  auto waiting =
      std::async(std::launch::async, [&] { return store_.Get("done"); });
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < kThreads; ++i) {
      threads.emplace_back([&] {
        for (; !stop; ++added) EXPECT_OK(store_.Add("n", 1));
        EXPECT_OK(store_.Barrier("all", kThreads));
      });
    }
    for (int kill = 0; kill < 3; ++kill) {
      EXPECT_TRUE(
          Eventually([&, enough = added + 50] { return added > enough; }));
      cluster_.StartCoordinator();
    }
    stop = true;
  }
  EXPECT_EQ(store_.Get("n").value(), std::to_string(added));
  ASSERT_OK(store_.Set("done", "yes"));
  EXPECT_EQ(waiting.get().value(), "yes");
}

TEST_F(StoreTest, WatchGivesWhatExistsAndThenEachChange) {
  ASSERT_OK(store_.MultiSet({{"p/a", "1"}, {"q", "2"}}));
  std::vector<std::string> seen;
  EXPECT_OK(store_.Watch("p/", [&](const Store::Change& change) {
    seen.push_back(change.key + "=" + change.value.value_or("gone"));
    if (seen.size() == 1) {
      EXPECT_OK(store_.Set("other", "3"));
      EXPECT_OK(store_.Set("p/b", "4"));
      EXPECT_OK(store_.Delete("p/a"));
    }
    return change.value.has_value();
  }));
  EXPECT_THAT(seen, ElementsAre("p/a=1", "p/b=4", "p/a=gone"));
}

TEST_F(StoreTest, AbsentCoordinatorIsNamed) {
  cluster_.coordinator().Stop(SIGKILL);
  EXPECT_THAT(store_.WithTimeout(absl::Milliseconds(200)).Count(),
              FailsWith(Code::kUnavailable,
                        "waited 200ms for coordinator " + cluster_.address()));
}

// A store whose calls are cancelled as they ask for the third time.
Store Impatient(const Store& store) {
  return store.WithCancellation(
      [asked = std::make_shared<int>(0)] { return ++*asked == 3; });
}

TEST_F(StoreTest, EveryWaitCanBeCancelled) {
  const auto expect_cancelled = [](const Store& store) {
    const auto cancelled = FailsWith(Code::kCancelled, "cancelled");
    EXPECT_THAT(Impatient(store).Get("key"), cancelled);
    EXPECT_THAT(Impatient(store).MultiGet({"key"}), cancelled);
    EXPECT_THAT(Impatient(store).Barrier("barrier", 9), cancelled);
    EXPECT_THAT(Impatient(store).Watch("", [](auto&) { return true; }),
                cancelled);
    EXPECT_THAT(Impatient(store).QueuePop("queue"), cancelled);
    EXPECT_THAT(Impatient(store).Meet("group", 2), cancelled);
    EXPECT_THAT(Impatient(store).Attend("agents", "a", 2, 2, absl::Seconds(1)),
                cancelled);
  };
  expect_cancelled(store_);
  EXPECT_EQ(store_.WaitingToMeet("group").value(), 0);
  cluster_.coordinator().Stop(SIGKILL);
  expect_cancelled(store_);
  // Their withdrawals end once the coordinator is back.
  cluster_.StartCoordinator();
  EXPECT_THAT(store_.QueuePop("queue", /*block=*/false),
              FailsWith(Code::kNotFound, "is empty"));
}

TEST_F(StoreTest, PopThatIsCancelledWhileItsReplyIsOnTheWayTakesNothing) {
  const Store late = store_.WithCancellation([&] {
    EXPECT_OK(store_.QueuePush("queue", "first"));
    EXPECT_TRUE(
        Eventually([&] { return store_.QueueLength("queue").value() == 0; }));
    EXPECT_OK(store_.QueuePush("queue", "second"));
    return true;
  });
  EXPECT_THAT(late.QueuePop("queue"), FailsWith(Code::kCancelled, "cancelled"));
  EXPECT_EQ(store_.QueuePop("queue").value(), "first");
  EXPECT_EQ(store_.QueuePop("queue").value(), "second");
}

TEST_F(StoreTest, PopThatIsCancelledWhileTheCoordinatorIsFrozenTakesNothing) {
  ASSERT_OK(store_.QueuePush("queue", "first"));
  ASSERT_OK(store_.QueuePush("queue", "second"));
  kill(cluster_.coordinator().pid(), SIGSTOP);
  // The signal takes a moment to stop all threads.
  while (Impatient(store_).Count().ok()) continue;
  EXPECT_THAT(Impatient(store_).QueuePop("queue"),
              FailsWith(Code::kCancelled, "cancelled"));
  kill(cluster_.coordinator().pid(), SIGCONT);
  EXPECT_EQ(store_.QueuePop("queue").value(), "first");
}

TEST_F(StoreTest, MeetingThatFormsAsItIsCancelledKeepsNoSeat) {
  const Store late = store_.WithCancellation([&] {
    EXPECT_OK(store_.Meet("group", 2, 1));
    return true;
  });
  EXPECT_THAT(late.Meet("group", 2, 0),
              FailsWith(Code::kCancelled, "cancelled"));
  cluster_.AwaitCli({"status", kJob}, "ended");
}

TEST_F(StoreTest, ReceiptReturnsAValueOnce) {
  ASSERT_OK(store_.QueuePush("queue", "value"));
  const Store::Popped popped = store_.QueuePopWithReceipt("queue").value();
  for (int i = 0; i < 2; ++i)
    EXPECT_OK(store_.QueueReturn("queue", popped.receipt));
  EXPECT_THAT(store_.QueueReturn("queue", "made up"),
              FailsWith(Code::kNotFound, "has no value"));
  EXPECT_EQ(store_.QueueLength("queue").value(), 1);
}

TEST_F(StoreTest, ThousandsOfClientsWaitOnAFewThreads) {
  constexpr int kClients = 2000;
  rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &files), 0);
  std::vector<std::jthread> clients;
  for (int i = 0; i < kClients; ++i)
    clients.emplace_back([&] {
      EXPECT_OK(
          Connect().WithTimeout(absl::Minutes(2)).Barrier("all", kClients + 1));
    });
  EXPECT_TRUE(Eventually([&] {
    return store_.Get("all").value_or("") == std::to_string(kClients);
  }));
  EXPECT_GT(CountInProc(cluster_.coordinator().pid(), "fd"), kClients);
  EXPECT_LT(CountInProc(cluster_.coordinator().pid(), "task"),
            32 + 4 * static_cast<int>(std::thread::hardware_concurrency()));
  EXPECT_OK(store_.Barrier("all", kClients + 1));
}

}  // namespace
}  // namespace muster
