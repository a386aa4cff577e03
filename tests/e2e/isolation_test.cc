// A job that passes a limit or stops reading is refused, and another goes on.

#include <deque>

#include "grpcpp/grpcpp.h"
#include "muster/store.h"
#include "muster/v1/store.grpc.pb.h"
#include "rpc/rpc.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

Store StoreOfJob(const Cluster& cluster, const std::string& job) {
  return Store::Connect({cluster.address(), job}).value();
}

Rank InJob(Rank rank, const std::string& job) {
  rank.options.job = job;
  rank.options.rank = 0;
  rank.options.size = 1;
  return rank;
}

TEST(IsolationTest, KeysBytesAndGroups) {
  const Cluster cluster(
      {.coordinator_flags = {"--job-keys", "3", "--job-bytes", "1MiB",
                             "--job-groups", "2", "--keep-jobs", "7d"}});
  const Ranks ranks(cluster, "0", [&](Rank& rank) {
    const Store store = StoreOfJob(cluster, kJob);
    EXPECT_OK(store.MultiSet({{"a", ""}, {"b", ""}}));
    EXPECT_OK(store.QueuePush("q", ""));
    EXPECT_THAT(store.Add("c", 1),
                FailsWith(Code::kResourceExhausted, "--job-keys"));
    EXPECT_THAT(store.Set("a", std::string(1 << 20, 'x')),
                FailsWith(Code::kResourceExhausted, "--job-bytes"));
    EXPECT_OK(store.Set("a", "changed"));
    EXPECT_OK(store.QueuePop("q"));
    EXPECT_OK(store.Add("c", 1));
    EXPECT_OK(StoreOfJob(cluster, "other").Set("a", ""));

    const Group first = rank.Join("first");
    const Group second = rank.Join("second");
    EXPECT_THAT(Join("third", rank.options),
                FailsWith(Code::kResourceExhausted, "--job-groups"));
    ExpectGoodAllReduce(InJob(rank, "other").Join("third"));
    second.Leave();
    ExpectGoodAllReduce(rank.Join("third"));
  });
}

TEST(IsolationTest, RanksWorksAndSharedMemory) {
  const Cluster cluster(
      {.worker_flags = {"--job-ranks", "2", "--job-works", "10",
                        "--job-shared-memory", "8MiB"}});
  for (const std::string layout : {"0", "a"}) {
    const Ranks ranks(cluster, layout, [&](Rank& rank) {
      rank.options.job = layout;
      const Group other = InJob(rank, "other").Join();
      const Group first = rank.Join("first");
      const Group second = rank.Join("second");
      EXPECT_THAT(Join("third", rank.options),
                  FailsWith(Code::kResourceExhausted, "--job-ranks"));

      for (int i = 0; i < 30; ++i) ExpectGoodAllReduce(first);
      for (int i = 0; i < 10; ++i) first.Recv({});
      EXPECT_THAT(first.Recv({}), AllOf(Blames("rank 0"), Says("--job-works")));
      ExpectGoodAllReduce(second);

      const Tensor some = AllocateShared(DType::kUInt8, {6 << 20}).value();
      const Tensor more = AllocateShared(DType::kUInt8, {6 << 20}).value();
      EXPECT_OK(second.AllReduce(some));
      if (layout == "0") {
        EXPECT_THAT(second.AllReduce(more), Says("--job-shared-memory"));
      }
      EXPECT_OK(other.AllReduce(more));
    });
  }
}

TEST(IsolationTest,
     ClientThatNeverReadsHoldsBoundedMemoryAndStallsOnlyItsOwnJob) {
  Cluster cluster({.workers = 0});
  const Store store = StoreOfJob(cluster, kJob);
  for (int i = 0; i < 8; ++i)
    ASSERT_OK(store.Set(std::to_string(i), std::string(8 << 20, 'x')));
  v1::Store::Stub stub(Dial(cluster.address()));
  v1::WatchRequest request;
  request.set_job(kJob);
  std::deque<grpc::ClientContext> contexts;
  std::vector<std::unique_ptr<grpc::ClientReader<v1::WatchResponse>>> streams;
  // Together they ask for 12 GiB.
  for (int i = 0; i < 200; ++i)
    streams.push_back(stub.Watch(&contexts.emplace_back(), request));
  // While the coordinator fills them, it may not answer in time at all.
  EXPECT_TRUE(Eventually([&] {
    return testing::Value(store.WithTimeout(absl::ZeroDuration()).Count(),
                          Says("unread replies"));
  }));
  EXPECT_OK(StoreOfJob(cluster, "other").Set("key", "value"));
  EXPECT_LT(KibibytesOf(cluster.coordinator().pid(), "VmRSS"), 2 << 20);

  for (grpc::ClientContext& context : contexts) context.TryCancel();
  EXPECT_EQ(store.Count().value(), 8);
}

}  // namespace
}  // namespace muster
