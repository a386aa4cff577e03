// The coordinator's state across kills, on a full disk, and when jobs are over.

#include <sys/resource.h>
#include <atomic>
#include <csignal>
#include <future>
#include <thread>

#include "muster/store.h"
#include "tests/support/etcd.h"
#include "tests/support/ranks.h"
#include "tests/support/store_load.h"

namespace muster {
namespace {

Store StoreOf(const Cluster& cluster, const std::string& job = kJob) {
  return Store::Connect({cluster.address(), job, "", absl::Seconds(40)})
      .value();
}

class OnStorageTest : public testing::TestWithParam<std::string> {
 protected:
  Cluster Start() {
    if (GetParam() == "sqlite") return Cluster({.workers = 0, .durable = true});
    return Cluster(
        {.workers = 0,
         .coordinator_flags = {"--etcd", etcd_.emplace().address()}});
  }

 private:
  std::optional<EtcdServer> etcd_;
};

INSTANTIATE_TEST_SUITE_P(Restart, OnStorageTest,
                         testing::Values("sqlite", "etcd"),
                         [](const auto& info) { return info.param; });

TEST_P(OnStorageTest, HistoriesAcrossKillsAreLinearizable) {
  Cluster cluster = Start();
  std::vector<Store> clients;
  clients.reserve(5);
  for (int i = 0; i < 5; ++i) clients.push_back(StoreOf(cluster));
  StoreLoad load(clients);
  load.AwaitCalls(60);
  // On etcd, each has to wait for the lease of the last.
  for (int kill = 0; kill < (GetParam() == "etcd" ? 5 : 20); ++kill) {
    cluster.StartCoordinator();
    load.AwaitCalls(60);
  }
  load.ExpectLinearizable();
}

TEST_P(OnStorageTest, LargestValueAndManyKeysOutliveAKill) {
  Cluster cluster = Start();
  const Store store = StoreOf(cluster);
  std::string large(8 << 20, 'x');
  large[5'000'000] = 'y';
  std::vector<std::pair<std::string, std::string>> entries = {{"large", large}};
  for (int i = 0; i < 1000; ++i) entries.emplace_back(std::to_string(i), "v");
  ASSERT_OK(store.MultiSet(entries));
  cluster.StartCoordinator();
  EXPECT_TRUE(store.Get("large").value() == large);
  EXPECT_EQ(store.Count().value(), 1001);
}

TEST_P(OnStorageTest, WatchThatIsBehindGetsEveryChangeAcrossAKill) {
  Cluster cluster = Start();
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
