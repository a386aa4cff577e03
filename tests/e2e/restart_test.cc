// The coordinator's state across kills, on a full disk, and when jobs are over.

#include <sys/resource.h>
#include <atomic>
#include <csignal>
#include <future>
#include <random>
#include <thread>

#include "client/cpp/store.h"
#include "core/base/clock.h"
#include "tests/support/linearizability.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

using State = std::optional<std::string>;
using Replay = decltype(Operation::replay);

Store StoreOf(const Cluster& cluster, const std::string& job = kJob) {
  return Store::Connect({cluster.address(), job, "", absl::Seconds(40)})
      .value();
}

// A key holds a number, or nothing.
Replay CallOnKey(const Store& store, std::mt19937& random) {
  const std::string value = std::to_string(1 + random() % 9);
  switch (random() % 5) {
    case 0:
      EXPECT_OK(store.Set("key", value));
      return [=](const std::string&) { return value; };
    case 1:
      return [sum = store.Add("key", 1).value()](const std::string& state) {
        return std::stoll("0" + state) + 1 == sum ? State(std::to_string(sum))
                                                  : State();
      };
    case 2: {
      const std::string expected = std::to_string(1 + random() % 9);
      return [=, got = store.CompareSet("key", expected, value).value()](
                 const std::string& state) {
        const std::string after = state == expected ? value : state;
        return got == (after.empty() ? expected : after) ? State(after)
                                                         : State();
      };
    }
    case 3:
      return [deleted = store.Delete("key").value()](const std::string& state) {
        return deleted == !state.empty() ? State("") : State();
      };
    default:
      return [there = store.Check({"key"}).value()](const std::string& state) {
        return there == !state.empty() ? State(state) : State();
      };
  }
}

// A queue holds letters.
Replay CallOnQueue(const Store& store, std::mt19937& random, int& pushed) {
  // A long queue would keep too many orders open.
  if (pushed == 0) {
    const std::string letter(1, static_cast<char>('a' + random() % 26));
    EXPECT_OK(store.QueuePush("queue", letter));
    ++pushed;
    return [=](const std::string& state) { return state + letter; };
  }
  --pushed;
  return [item = store.QueuePop("queue").value()](const std::string& state) {
    return state.starts_with(item) ? State(state.substr(1)) : State();
  };
}

TEST(RestartTest, HistoriesAcrossKillsAreLinearizable) {
  constexpr int kClients = 5;
  Cluster cluster({.workers = 0, .durable = true});
  std::vector<std::vector<Operation>> on_key(kClients);
  std::vector<std::vector<Operation>> on_queue(kClients);
  std::atomic<int> calls = 0;
  {
    std::vector<std::jthread> clients;
    for (int client = 0; client < kClients; ++client) {
      clients.emplace_back(
          [&, client, store = StoreOf(cluster)](const std::stop_token& stop) {
            std::mt19937 random(client);
            for (int pushed = 0; !stop.stop_requested(); ++calls) {
              const bool queue = random() % 3 == 0;
              const absl::Time start = Now();
              Replay replay = queue ? CallOnQueue(store, random, pushed)
                                    : CallOnKey(store, random);
              (queue ? on_queue : on_key)[client].push_back(
                  {start, Now(), std::move(replay)});
            }
          });
    }
    for (int kill = 0; kill <= 20; ++kill) {
      if (kill > 0) cluster.StartCoordinator();
      EXPECT_TRUE(
          Eventually([&, enough = calls + 300] { return calls > enough; }));
    }
  }
  EXPECT_TRUE(IsLinearizable(on_key));
  EXPECT_TRUE(IsLinearizable(on_queue));

  // The check can fail: one call too few, or one that counts twice.
  std::vector<std::vector<Operation>> lost = on_queue;
  lost[0].erase(lost[0].begin());
  EXPECT_FALSE(IsLinearizable(lost));
  on_queue[0].insert(on_queue[0].begin(), Operation(on_queue[0].front()));
  EXPECT_FALSE(IsLinearizable(on_queue));
}

TEST(RestartTest, WatchThatIsBehindGetsEveryChangeAcrossAKill) {
  Cluster cluster({.workers = 0, .durable = true});
  const Store store = StoreOf(cluster);
  ASSERT_OK(store.Set("p/a", "0"));
  std::vector<std::string> seen;
  EXPECT_OK(store.Watch("p/", [&](const Store::Change& change) {
    seen.push_back(change.key + "=" + change.value.value_or("gone"));
    if (seen.size() == 1) {
      cluster.StartCoordinator();
      EXPECT_OK(store.Set("p/b", "1"));
      EXPECT_OK(store.Set("p/b", "2"));
      EXPECT_OK(store.Delete("p/a"));
      cluster.StartCoordinator();
    }
    return seen.size() < 4;
  }));
  EXPECT_THAT(seen, ElementsAre("p/a=0", "p/b=1", "p/b=2", "p/a=gone"));
}

TEST(RestartTest, FullDiskFailsWritesKeepsReadsAndPasses) {
  Cluster cluster({.workers = 0, .durable = true});
  const Store store = StoreOf(cluster);
  ASSERT_OK(store.Set("kept", "1"));
  auto waiting =
      std::async(std::launch::async, [&] { return store.Get("later"); });
  const auto limit_files = [&](rlim_t bytes) {
    const rlimit limit = {bytes, RLIM_INFINITY};
    ASSERT_EQ(
        prlimit(cluster.coordinator().pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  };
  limit_files(1 << 20);
  EXPECT_THAT(store.Set("large", std::string(2 << 20, 'x')),
              AllOf(FailsWith(Code::kResourceExhausted, "disk is full"),
                    Says(cluster.data())));
  EXPECT_EQ(store.Get("kept").value(), "1");
  EXPECT_FALSE(store.Check({"large"}).value());
  limit_files(RLIM_INFINITY);
  EXPECT_TRUE(Eventually([&] { return store.Set("later", "2").ok(); }));
  EXPECT_EQ(waiting.get().value(), "2");
}

TEST(RestartTest, FinishedJobIsRemovedAndOneWithRanksOrAWaitingCallIsNot) {
  Cluster cluster(
      {.durable = true, .coordinator_flags = {"--keep-jobs", "2s"}});
  Latch joined;
  Latch swept;
  const Ranks ranks(cluster, "0", [&](Rank& rank) {
    const Group group = rank.Join();
    rank.options.job = "over";
    ExpectGoodAllReduce(rank.Join());
    joined.Arrive();
    swept.Await();
  });
  joined.Await();
  ASSERT_OK(StoreOf(cluster).Set("key", "1"));
  ASSERT_OK(StoreOf(cluster, "waits").Set("key", "1"));
  auto waiting = std::async(
      std::launch::async, [&] { return StoreOf(cluster, "waits").Get("end"); });
  absl::SleepFor(absl::Seconds(1));
  ASSERT_OK(StoreOf(cluster, "over").Set("key", "1"));
  ASSERT_OK(StoreOf(cluster, "over").QueuePush("queue", "1"));
  cluster.AwaitCli({"status", "over"}, "has no groups");
  cluster.StartCoordinator();
  EXPECT_FALSE(StoreOf(cluster, "over").Check({"key"}).value());
  EXPECT_FALSE(StoreOf(cluster, "over").Check({"queue"}).value());
  EXPECT_TRUE(StoreOf(cluster).Check({"key"}).value());
  EXPECT_TRUE(StoreOf(cluster, "waits").Check({"key"}).value());
  ASSERT_OK(StoreOf(cluster, "waits").Set("end", ""));
  EXPECT_OK(waiting.get());
  swept.Arrive();
}

}  // namespace
}  // namespace muster
