#include <csignal>

#include "absl/strings/str_split.h"
#include "tests/support/matchers.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

using testing::ContainsRegex;

// Rank 0 waits in the top group for rank 1, which waits in a subgroup for
// rank 2.
Work WaitInChain(const Cluster& cluster, const Group& top, Latch& planted) {
  ExpectGoodAllReduce(top);
  if (top.rank() == 0) return top.Barrier();
  // The evidence starts at the longest wait.
  cluster.AwaitCli({"works"}, "barrier()");
  static const Group pair =
      top.Subgroup({2, 1}, {.name = "pair", .timeout = absl::Minutes(1)})
          .value();
  if (top.rank() == 1) return pair.Barrier();
  planted.Arrive();
  Hang();
}

TEST(WhyTest, EvidenceFollowsTheWaitsToAStoppedProcess) {
  Cluster cluster(
      {.workers = 2,
       .coordinator_flags = {"--stall-time", "1", "--log-format", "json"}});
  Latch planted;
  Ranks ranks(cluster, "011", [&](Rank& rank) {
    const Group top = rank.Join("a \"b\"");
    WaitInChain(cluster, top, planted).Wait().IgnoreError();
    Hang();
  });
  planted.Await();
  Freeze(ranks.pid(2));
  cluster.AwaitCli({"why"}, "for rank 2 at barrier() #0 in group \"pair\"");
  cluster.AwaitCli({"why"}, "rank 0        waited");
  EXPECT_THAT(cluster.Cli({"why"}).out,
              ContainsRegex(absl::StrCat(
                  "^ABSENT: rank 2 is stopped; at fault: rank 2\n"
                  "  rank 0 +waited [0-9.]+s for ranks 1-2 at barrier\\(\\) #1 "
                  "in group \"a \"b\"\"  tests/e2e/why_test.cc:[0-9]+\n"
                  "  rank 1 +waited [0-9.]+s for rank 2 at barrier\\(\\) #0 in "
                  "group \"pair\"  tests/e2e/why_test.cc:[0-9]+\n"
                  "  rank 2 +on [^,]+, pid ",
                  ranks.pid(2),
                  ", stopped; last work allreduce\\(sum, int32\\[4\\]\\) #0 in "
                  "group \"a \"b\"\"  tests/support/ranks.cc:[0-9]+\n$")));
  EXPECT_THAT(cluster.Grpcurl("Ledger/Why", R"({"job": "job"})").out,
              AllOf(HasSubstr(R"("verdict": "ABSENT")"),
                    HasSubstr(R"("state": "stopped")")));
  EXPECT_THAT(cluster.Cli({"why", "--patience", "1h", "--json"}).out,
              HasSubstr(R"("waits":[])"));

  const Process& coordinator = cluster.coordinator();
  EXPECT_TRUE(Eventually([&] {
    return coordinator.err().find("at fault: rank 2") != std::string::npos;
  }));
  const Outcome log =
      Execute({"/usr/bin/python3", "-c",
               "import json, sys\nfor line in map(json.loads, sys.stdin): "
               "print(line['time'][-1], line['level'], line['message'])"},
              {}, coordinator.err());
  EXPECT_THAT(log.out,
              ContainsRegex("Z error job \"job\" has been stuck for [0-9]+s. "
                            "ABSENT: .*; at fault: rank 2\n  rank"))
      << log.err;
  for (const int rank : {0, 1, 2}) ranks.Kill(rank);
}

TEST(WhyTest, TimeoutBlamesTheRootOfTheWaits) {
  const Cluster cluster({.workers = 3});
  Latch planted;
  Ranks ranks(cluster, "012", [&](Rank& rank) {
    const Group top = rank.Join();
    const Work work = WaitInChain(cluster, top, planted);
    if (rank.rank == 0) {
      cluster.AwaitCli({"why"}, "for rank 2 at barrier() #0 in group \"pair\"");
      EXPECT_OK(top.SetTimeout(absl::Seconds(1)));
    }
    EXPECT_THAT(
        work,
        AllOf(FailsWith(Code::kDeadlineExceeded,
                        "not all ranks arrived within 1s, since rank 2 has not "
                        "arrived at barrier #0 in group \"pair\""),
              Blames("rank 2"), Says(", sleeping; last work allreduce(")));
  });
  ranks.Wait(0);
  ranks.Wait(1);
  ranks.Kill(2);
  EXPECT_THAT(cluster.Cli({"why"}).out,
              ContainsRegex("^ABSENT: group \"train\" \\(generation 1\\) "
                            "failed at #1, .*; at fault: rank 2\n"));
}

TEST(WhyTest, TimeoutShowsADeadlockAndTheVerdictOutlivesTheCoordinator) {
  Cluster cluster({.workers = 2, .durable = true});
  {
    const Ranks ranks(cluster, "011", [&](Rank& rank) {
      const Group top = rank.Join();
      std::vector<int> value = {0};
      const Work work = rank.rank == 2
                            ? top.Barrier()
                            : top.Recv(Tensor::Of(value), 1 - rank.rank);
      if (rank.rank == 2) {
        cluster.AwaitCli({"why"}, "DEADLOCK");
        EXPECT_OK(top.SetTimeout(absl::Seconds(1)));
      }
      EXPECT_THAT(work,
                  AllOf(FailsWith(Code::kDeadlineExceeded,
                                  "since the ranks wait for each other"),
                        Blames("ranks 0, 1"), Says(" for rank 0 at recv("),
                        Says(" for rank 1 at recv(")));
    });
  }
  cluster.StartCoordinator();
  EXPECT_THAT(cluster.Cli({"why", "--json"}).out,
              HasSubstr(R"({"verdict":"DEADLOCK","at_fault":[0,1])"));
}

TEST(WhyTest, RankOutOfOrderIsAloneAtFault) {
  const Cluster cluster;
  Ranks ranks(cluster, "0000", [&](Rank& rank) {
    const Group first = rank.Join("first");
    const Group second = rank.Join("second");
    (rank.rank == 2 ? second : first).Barrier().Wait().IgnoreError();
    Hang();
  });
  cluster.AwaitCli(
      {"why"}, "DEADLOCK: the ranks wait for each other; at fault: rank 2\n");
  for (const int rank : {0, 1, 2, 3}) ranks.Kill(rank);
}

TEST(WhyTest, RanksThatComputeBehindTheirReceivesAreInNoDeadlock) {
  const Cluster cluster;
  Latch posted;
  Ranks ranks(cluster, "00", [&](Rank& rank) {
    const Group group = rank.Join();
    std::vector<int> halo = {0};
    const Work work = group.Recv(Tensor::Of(halo), 1 - rank.rank);
    posted.Arrive();
    while (true) sched_yield();
  });
  posted.Await(2);
  EXPECT_THAT(cluster.Cli({"why", "--patience", "1ms"}).out,
              HasSubstr("HEALTHY"));
  for (const int rank : {0, 1}) ranks.Kill(rank);
}

TEST(WhyTest, FailureOfATopGroupIsToldRatherThanItsSubgroups) {
  const Cluster cluster;
  {
    const Ranks ranks(cluster, "000", [&](Rank& rank) {
      const Group top = rank.Join();
      const Group subgroup = top.Subgroup({0, 1, 2}).value();
      EXPECT_THAT(top.Barrier({.name = rank.rank == 1 ? "odd" : ""}),
                  Blames("rank 1"));
    });
  }
  cluster.AwaitCli({"why"},
                   "MISMATCH: group \"train\" (generation 1) failed at #0");
}

TEST(WhyTest, ReceiveThatCollectivesHaveOvertakenIsNoStall) {
  const Cluster cluster;
  Latch stepped;
  Ranks ranks(cluster, "00", [&](Rank& rank) {
    const Group group = rank.Join();
    std::vector<int> control = {0};
    if (rank.rank == 0) group.Recv(Tensor::Of(control), 1).IsCompleted();
    ExpectGoodAllReduce(group);
    stepped.Arrive();
    Hang();
  });
  stepped.Await(2);
  EXPECT_THAT(cluster.Cli({"why", "--patience", "1ms"}).out,
              HasSubstr("HEALTHY"));
  for (const int rank : {0, 1}) ranks.Kill(rank);
}

TEST(WhyTest, StallIsToldRatherThanAnErrorThatWasHandledOrOfAnEarlierRun) {
  const Cluster cluster;
  Ranks first(cluster, "000", [&](Rank& rank) {
    const Group top = rank.Join();
    if (rank.rank > 0) {
      EXPECT_THAT(
          top.Subgroup({1, 2})->Barrier({.name = absl::StrCat(rank.rank)}),
          Blames("ranks 1, 2"));
    }
    ExpectGoodAllReduce(top);
    if (rank.rank > 0) top.Barrier().Wait().IgnoreError();
    Hang();
  });
  cluster.AwaitCli(
      {"status"},
      "The job is stuck. ABSENT: rank 0 has not arrived at barrier #1");
  for (const int rank : {2, 1, 0}) first.Kill(rank);
  cluster.AwaitCli({"why"}, "then group \"train\"");
  EXPECT_THAT(cluster.Cli({"why"}).out, HasSubstr("at fault: rank 0\n"));

  Ranks second(cluster, "000", [&](Rank& rank) {
    rank.Join(rank.rank == 1 ? "trian" : "train");
  });
  cluster.AwaitCli(
      {"why"}, "DEADLOCK: the ranks wait for each other; at fault: rank 1\n");
  for (const int rank : {1, 0, 2}) second.Kill(rank);
  cluster.AwaitCli({"why", "--patience", "1ms"}, "then the job ended");
  EXPECT_THAT(cluster.Cli({"why"}).out,
              AllOf(HasSubstr("at fault: rank 1\n"),
                    HasSubstr("at join in group \"trian\"")));
}

TEST(WhyTest, FrozenWorkerIsNamedBeforeItsLeaseEndsAndAMissingVoteToo) {
  Cluster cluster({.workers = 2, .coordinator_flags = {"--lease", "1h"}});
  Ranks ranks(cluster, "011", [&](Rank& rank) {
    const Group group = rank.Join();
    if (rank.rank != 1) group.Commit(0).IgnoreError();
    Hang();
  });
  cluster.AwaitCli(
      {"why"},
      "ABSENT: rank 1 has not voted in group \"train\"; at fault: rank 1\n");
  Freeze(cluster.worker(1).pid());
  EXPECT_THAT(cluster.Cli({"why"}).out,
              HasSubstr("DEAD: worker \"w1\" does not answer: frozen, cut off "
                        "or dead; at fault: ranks 1, 2\n"));
  for (const int rank : {0, 1, 2}) ranks.Kill(rank);
}

TEST(WhyTest, JoinThatTimedOutIsRememberedUntilTheJobRunsAgain) {
  const Cluster cluster;
  EXPECT_THAT(cluster.Cli({"why"}).err, HasSubstr("job \"job\" has no group"));
  EXPECT_THAT(cluster.Cli({"why", "--patience", "0"}).err,
              HasSubstr("patience is 0"));
  {
    const Ranks ranks(cluster, "0", [&](Rank& rank) {
      rank.options.size = 2;
      rank.options.join_timeout = absl::Milliseconds(200);
      EXPECT_THAT(Join("train", rank.options), Blames("rank 1"));
    });
  }
  EXPECT_THAT(cluster.Cli({"why"}).out,
              ContainsRegex("^ABSENT: joining group \"train\" failed.*at "
                            "fault: rank 1\n  rank 1 +has never joined"));
  {
    const Ranks ranks(cluster, "00",
                      [&](Rank& rank) { ExpectGoodAllReduce(rank.Join()); });
  }
  cluster.AwaitCli({"why"}, "HEALTHY: the job has ended");
}

TEST(WhyTest, JobOf16384RanksTakesFewLines) {
  const Cluster cluster({.workers = 0, .coordinator_flags = {"--lease", "5m"}});
  const Process fleet(
      {"tests/fleet/stuck", cluster.address(), "16384", "32", "1", "9999"});
  // Not every round hears all the workers: they learn of the group one by one,
  // and on a slow machine the one process that plays them all can be late.
  const std::vector<std::string> lines = absl::StrSplit(
      cluster.AwaitCli({"why", "fleet"}, "ranks 0-9998, 10000-16383  waited"),
      '\n', absl::SkipEmpty());
  EXPECT_THAT(
      lines,
      ElementsAre(
          AllOf(HasSubstr("ABSENT: rank 9999 has not arrived at allreduce #1"),
                testing::EndsWith("at fault: rank 9999")),
          HasSubstr("ranks 0-9998, 10000-16383  waited 1m for rank 9999"),
          HasSubstr("on node-19, pid 4271, sleeping; last work allreduce(")));
}

TEST(WhyTest, WorkersThatReportRarelyReachTheLedger) {
  const Cluster cluster({.workers = 0, .coordinator_flags = {"--lease", "5m"}});
  const Process fleet({"tests/fleet/busy", cluster.address(), "256", "128"}, {},
                      "\n");
  cluster.AwaitCli({"works", "fleet", "--rank", "255"}, "train.py:88");
  cluster.AwaitCli({"works", "fleet", "--rank", "0"}, "train.py:88");
}

TEST(WhyTest, JobOnPrivateServersIsFoundOnItsHost) {
  const TempFolder folder;
  const Variables variables = {{"TMPDIR", folder / ""}};
  const std::string job = absl::StrCat("private-", getpid());
  EXPECT_THAT(Execute(Muster({"why", "--local", job}), variables).err,
              HasSubstr("runs on this host with private servers"));
  Process run(
      Muster({"run", "-n", "2", "--job", job, "--http", "127.0.0.1:0", "sh",
              "-c", "[ $RANK = 0 ] && exec examples/hello; exec sleep 100"}),
      variables);
  EXPECT_TRUE(Eventually([&] {
    return Execute(Muster({"why", "--local", job}), variables)
        .out.starts_with("ABSENT: rank 1 has not joined");
  }));
  EXPECT_THAT(run.err(), HasSubstr("dashboard at http://127.0.0.1:"));
  run.Stop(SIGTERM);
}

}  // namespace
}  // namespace muster
