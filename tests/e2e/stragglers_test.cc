#include "absl/time/clock.h"
#include "core/base/proto_time.h"
#include "google/protobuf/util/json_util.h"
#include "muster/v1/ledger.pb.h"
#include "tests/support/matchers.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

template <typename Message>
Message AskLedger(const Cluster& cluster, const std::string& method,
                  const std::string& more = "") {
  Message message;
  EXPECT_TRUE(
      google::protobuf::util::JsonStringToMessage(
          cluster.Grpcurl("Ledger/" + method, R"({"job": "job")" + more + "}")
              .out,
          &message)
          .ok());
  return message;
}

TEST(StragglersTest, RankThatIs20MillisecondsLateInEachStepIsTheStraggler) {
  for (const int late : {0, 3}) {
    const Cluster cluster({.workers = 3});
    {
      const Ranks ranks(cluster, "00112", [&](Rank& rank) {
        const Group top = rank.Join();
        const Group half = top.Subgroup(rank.rank < 2 ? std::vector{0, 1}
                                                      : std::vector{4, 3, 2})
                               .value();
        for (int step = 0; step < 100; ++step) {
          if (rank.rank == late) absl::SleepFor(absl::Milliseconds(20));
          ExpectGoodAllReduce(half);
          ExpectGoodAllReduce(top);
        }
      });
    }
    cluster.AwaitCli({"why"}, "HEALTHY: the job has ended");
    EXPECT_THAT(cluster.Cli({"status"}).out,
                testing::ContainsRegex(absl::StrCat(
                    "train +allreduce +[0-9.]+ .* B/s .*Straggler: rank ", late,
                    " of group \"train\" costs the others")));
    const auto summary = AskLedger<v1::SummarizeResponse>(cluster, "Summarize");
    ASSERT_EQ(summary.stragglers_size(), 1);
    // A step has two works. A busy machine only makes the rank later.
    EXPECT_GE(FromProto(summary.stragglers(0).cost_per_work()),
              absl::Milliseconds(7));
    const auto list = AskLedger<v1::ListWorksResponse>(cluster, "ListWorks");
    EXPECT_EQ(list.works_size(), 1000);
    for (const v1::WorkRecord& work : list.works()) {
      ASSERT_EQ(FromProto(work.queued()) + FromProto(work.waited()) +
                    FromProto(work.ran()),
                FromProto(work.duration()));
      ASSERT_GE(FromProto(work.waited()), absl::ZeroDuration());
      ASSERT_GT(FromProto(work.ran()), absl::ZeroDuration());
    }
  }
}

TEST(StragglersTest, RanksThatTakeTurnsAtBeingLateAreNoStragglers) {
  const Cluster cluster({.workers = 2});
  {
    const Ranks ranks(cluster, "0011", [&](Rank& rank) {
      const Group group = rank.Join();
      for (int step = 0; step < 100; ++step) {
        if (rank.rank == step % 4) absl::SleepFor(absl::Milliseconds(20));
        ExpectGoodAllReduce(group);
      }
    });
  }
  cluster.AwaitCli({"why"}, "HEALTHY: the job has ended");
  EXPECT_THAT(cluster.Cli({"status"}).out,
              HasSubstr("No rank is repeatedly late."));
}

TEST(StragglersTest, FloodOfWorksLosesDetailButNoCountNorFailureNorLastWork) {
  constexpr int kWorks = 60'000;
  const Cluster cluster({.workers = 2});
  {
    const Ranks ranks(cluster, "01", [&](Rank& rank) {
      const Group group = rank.Join();
      // Many are pending at each report.
      std::vector<Work> works;
      works.reserve(kWorks);
      for (int i = 0; i < kWorks; ++i) works.push_back(group.Barrier());
      EXPECT_OK(works.back());
      EXPECT_THAT(group.Barrier({.name = absl::StrCat(rank.rank)}),
                  Blames("ranks 0, 1"));
    });
  }
  cluster.AwaitCli({"works", "--summary", "--json"},
                   R"("succeeded":"120000","failed":"2")");
  EXPECT_THAT(cluster.Cli({"works", "--summary"}).out,
              HasSubstr("counted but not kept in detail"));
  EXPECT_THAT(cluster.Cli({"trace", "-o", "/dev/null"}).err,
              HasSubstr("counted but not kept in detail"));
  const auto count = [&](const std::string& state) {
    return AskLedger<v1::ListWorksResponse>(
               cluster, "ListWorks",
               R"(, "filter": {"state": "STATE_)" + state + "\"}")
        .works_size();
  };
  EXPECT_EQ(count("FAILED"), 2);
  EXPECT_EQ(count("WAITING") + count("RUNNING"), 0);
  EXPECT_THAT(
      cluster.Cli({"why", "--json"}).out,
      testing::ContainsRegex(R"("last_work":[^}]*"sequence_number":"60000")"));
}

}  // namespace
}  // namespace muster
