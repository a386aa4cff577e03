#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "tests/support/cluster.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

std::vector<std::string> Lines(const std::string& text) {
  return absl::StrSplit(text, '\n', absl::SkipEmpty());
}

void ExpectRefusal(const Arguments& arguments, const std::string& words,
                   const Variables& variables = {}) {
  const Outcome outcome = Execute(Muster(arguments), variables);
  EXPECT_THAT(outcome.code, testing::AnyOf(1, 2));
  EXPECT_THAT(outcome.err, HasSubstr(words));
}

TEST(CliTest, EverySubcommandHasHelp) {
  for (const char* name : {"coordinator", "worker", "up", "run", "status",
                           "works", "store", "bench"}) {
    const Outcome help = Execute(Muster({name, "--help"}));
    EXPECT_EQ(help.code, 0);
    EXPECT_THAT(help.out, HasSubstr(absl::StrCat("Usage: muster ", name)));
  }
  ExpectRefusal({}, "Subcommands");
  ExpectRefusal({"store"}, "compare-set");
  ExpectRefusal({"stats"}, "stats");
}

TEST(CliTest, TellsItsVersion) {
  EXPECT_THAT(Execute(Muster({"--version"})).out,
              testing::MatchesRegex("muster [0-9]+\\.[0-9]+\\.[0-9]+\n"));
}

TEST(CliTest, EtcdUrlThatIsNoneIsNamed) {
  for (const char* url : {"tcp://127.0.0.1:1", "http://127.0.0.1:1/v3"})
    ExpectRefusal({"coordinator", "--listen", "0", "--etcd", url},
                  "each URL must be http://HOST:PORT");
}

TEST(CliTest, SecondServerOnAPortSocketOrFolderInUseSaysSo) {
  Cluster cluster({.durable = true});
  const TempFolder folder;
  ExpectRefusal({"coordinator", "--listen", cluster.address()},
                "Address already in use");
  ExpectRefusal(
      {"coordinator", "--listen", "127.0.0.1:0", "--data", cluster.data()},
      "is in use");
  ExpectRefusal({"worker", "--socket", cluster.socket(0)}, "is in use",
                cluster.variables());
  ExpectRefusal({"worker", "--socket", folder / "s", "--peer-listen",
                 cluster.worker(0).AwaitOutput("peer port (.*)\n")},
                "Address already in use", cluster.variables());
  WriteFile(folder / "notes", "mine");
  ExpectRefusal({"worker", "--socket", folder / "notes"}, "not a socket",
                cluster.variables());
  EXPECT_EQ(ReadFile(folder / "notes"), "mine");
  EXPECT_EQ(Execute(Muster({"run", "-n", "2", "examples/hello"}),
                    {{"MUSTER_WORKER", cluster.socket(0)}})
                .code,
            0);
}

TEST(CliTest, BeyondLoopbackNeedsATokenOrInsecure) {
  const Cluster cluster({.workers = 0});
  ExpectRefusal({"coordinator", "--listen", "0.0.0.0:0"}, "--insecure");
  ExpectRefusal(
      {"worker", "--socket", cluster.socket(0), "--peer-listen", "[::]:0"},
      "--insecure", cluster.variables());
  Process open(Muster({"coordinator", "--listen", "0.0.0.0:0", "--insecure"}));
  open.AwaitOutput("listening");
  EXPECT_EQ(open.Stop(SIGINT), 0);
}

TEST(CliTest, WorkerWithTheWrongTokenExits) {
  const Cluster cluster(
      {.workers = 0, .variables = {{"MUSTER_TOKEN", "secret"}}});
  ExpectRefusal({"worker", "--coordinator", cluster.address(), "--socket",
                 cluster.socket(0)},
                "the token is wrong", {{"MUSTER_TOKEN", "guess"}});
  const TempFolder folder;
  WriteFile(folder / "token", "two\nlines");
  ExpectRefusal({"status", "--coordinator", cluster.address(), "--token-file",
                 folder / "token"},
                "/token\": the token must be");
  WriteFile(folder / "token", "secret\r\n");
  EXPECT_EQ(Execute(Muster({"status", "--coordinator", cluster.address(),
                            "--token-file", folder / "token"}))
                .code,
            0);
}

TEST(CliTest, UpServesBothAndKeepsItsData) {
  const TempFolder folder;
  for (const char* generation : {"1", "2"}) {
    Process up(Muster({"up", "--listen", "127.0.0.1:0", "--socket",
                       folder / "s", "--data", folder / "data"}));
    const Variables variables = {
        {"MUSTER_COORDINATOR",
         up.AwaitOutput("coordinator listening on ([^\n]*)\n")},
        {"MUSTER_WORKER", folder / "s"},
        {"MUSTER_JOB", "j"}};
    EXPECT_THAT(
        Execute(Muster({"run", "-n", "3", "--", "examples/hello"}), variables)
            .out,
        HasSubstr("rank 2 of 3: the sum is 3"));
    EXPECT_THAT(
        Execute(Muster({"status", "--job", "j", "--json"}), variables).out,
        HasSubstr(absl::StrCat(R"("number":")", generation)));
    EXPECT_EQ(Execute(Muster({"store", "add", "runs", "1"}), variables).out,
              absl::StrCat(generation, "\n"));
    EXPECT_EQ(up.Stop(SIGINT), 0);
  }
}

TEST(CliTest, StoreTakesWhatPeopleType) {
  const Cluster cluster({.workers = 0});
  const auto store = [&](Arguments arguments, const std::string& input = "") {
    arguments.insert(arguments.begin(), "store");
    const Outcome outcome = cluster.Cli(arguments, input);
    return outcome.out + outcome.err;
  };
  EXPECT_EQ(store({"set", "[a,b]", "[1, 2]"}), "");
  EXPECT_EQ(store({"set", "list", "status"}), "");
  EXPECT_EQ(store({"set", "empty", ""}, "not read"), "");
  EXPECT_EQ(store({"set", "binary"}, "\xff\n"), "");
  EXPECT_EQ(store({"set", "--", "-dash", "--json"}), "");
  EXPECT_EQ(store({"get", "--", "[a,b]", "list", "empty", "-dash"}),
            "[1, 2]\nstatus\n\n--json\n");
  EXPECT_EQ(store({"get", "binary", "--json"}),
            "{\"value_base64\":\"/wo=\"}\n");
  EXPECT_EQ(store({"add", "n", "-7"}), "-7\n");
  EXPECT_EQ(store({"--json", "add", "n", "010"}), "{\"value\":3}\n");
  EXPECT_EQ(store({"compare-set", "lock", "", "me"}), "me\n");
  EXPECT_EQ(store({"append", "lock", "!"}), "");
  EXPECT_EQ(store({"list", "l"}), "list\nlock\n");
  EXPECT_EQ(store({"check", "lock", "none"}), "false\n");
  EXPECT_EQ(store({"delete", "lock"}), "true\n");
  EXPECT_EQ(store({"push", "q", "x"}), "");
  EXPECT_EQ(store({"length", "q"}), "1\n");
  EXPECT_EQ(store({"pop", "q"}), "x\n");
  EXPECT_THAT(store({"pop", "q", "--no-wait"}), HasSubstr("is empty"));
  EXPECT_THAT(store({"wait", "none", "--timeout", "0.05"}),
              HasSubstr("for key \"none\""));
  EXPECT_EQ(store({"count", "--job", "other"}), "0\n");
}

TEST(RunTest, SetsTheVariablesAndDealsRanksInBlocks) {
  const TempFolder folder;
  const Outcome outcome = Execute(
      Muster(
          {"run", "-n", "3", "--workers", "2", "--", "sh", "-c",
           R"([ -n "$MUSTER_JOB" -a -n "$MUSTER_COORDINATOR" -a "$MASTER_PORT" -gt 0 ] && echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE ${MUSTER_WORKER##*/} $MASTER_ADDR $0 $1)",
           "[a,b]", "--json"}),
      {{"TMPDIR", folder.path()}});
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_THAT(
      Lines(outcome.out),
      testing::UnorderedElementsAre("0/3 0/2 worker-0 127.0.0.1 [a,b] --json",
                                    "1/3 1/2 worker-0 127.0.0.1 [a,b] --json",
                                    "2/3 0/1 worker-1 127.0.0.1 [a,b] --json"));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(RunTest, FailedRankStopsTheOthersUnlessToldToKeepGoing) {
  const Outcome stopped = Execute(Muster(
      {"run", "-n", "2", "sh", "-c", "[ $RANK = 1 ] && exit 7; sleep 600"}));
  EXPECT_EQ(stopped.code, 7);
  EXPECT_THAT(stopped.err,
              AllOf(HasSubstr("rank 1 (pid "), HasSubstr("exited with code 7"),
                    HasSubstr("stopping rank 0")));
  const Outcome finished =
      Execute(Muster({"run", "-n", "2", "--keep-going", "sh", "-c",
                      "[ $RANK = 1 ] && kill -9 $$; sleep 4; echo finished"}));
  EXPECT_EQ(finished.code, 128 + SIGKILL);
  EXPECT_EQ(finished.out, "finished\n");
}

TEST(RunTest, FailedRankIsRestartedSoManyTimes) {
  const auto run = [](const std::string& restarts) {
    return Execute(
        Muster({"run", "-n", "2", "--restarts", restarts, "--", "sh", "-c",
                "[ $RANK = 0 ] || [ $MUSTER_RESTARTS = 2 ] || exit 7"}));
  };
  EXPECT_EQ(run("1").code, 7);
  const Outcome enough = run("2");
  EXPECT_EQ(enough.code, 0);
  EXPECT_THAT(enough.err, HasSubstr("restarting rank 1 (2 of 2)"));
}

TEST(RunTest, PrivateWorkerThatDiesRunsAgain) {
  const Outcome outcome =
      Execute(Muster({"run", "-n", "1", "--", "sh", "-c", R"sh(
      for process in /proc/[0-9]*; do
        if grep -qszxF "$MUSTER_WORKER" $process/cmdline; then dead=${process#/proc/}; fi
      done
      kill -9 $dead
      while [ -e /proc/$dead ]; do sleep 0.01; done
      examples/hello
      log=$(cli/muster status --local | sed -n 's/.*private servers is //p')
      until grep -q "was restarted" "$log"; do sleep 0.01; done)sh"}));
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("worker-0 has died, and was restarted"));
}

TEST(RunTest, StoreOutlivesRankZero) {
  const Outcome outcome =
      Execute(Muster({"run", "-n", "2", "sh", "-c",
                      R"(if [ $RANK = 0 ]; then exec $0 store set pid $$; fi
                                             while kill -0 $($0 store get pid) 2>/dev/null; do :; done; $0 store add n 5)",
                      kMuster}));
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "5\n");
}

TEST(RunTest, InterruptEndsARankThatWaitsForAnAbsentOne) {
  Process run(Muster(
      {"run", "-n", "1", "sh", "-c",
       "echo $$ $MUSTER_COORDINATOR; WORLD_SIZE=2 exec examples/hello"}));
  const pid_t rank = std::stoi(run.AwaitOutput("([0-9]+) "));
  const Arguments status = Muster({"status", "--timeout", "0", "--coordinator",
                                   run.AwaitOutput(" (.*)\n")});
  EXPECT_TRUE(Eventually(
      [&] { return Execute(status).out.find("rank 1") != std::string::npos; }));
  EXPECT_EQ(run.Stop(SIGINT), 128 + SIGINT);
  EXPECT_THAT(run.err(), Not(HasSubstr("killing")));
  EXPECT_NE(kill(rank, 0), 0);
  EXPECT_NE(Execute(status).code, 0);
}

TEST(RunTest, BadUsageNamesItsCause) {
  ExpectRefusal({"run", "-n", "2", "--", "./no-such-program"},
                "cannot run \"./no-such-program\"");
  ExpectRefusal({"run", "-n", "0", "true"}, "\"0\" is not a number from 1");
  ExpectRefusal({"run", "-n", "2", "--workers", "3", "true"}, "more workers");
  ExpectRefusal({"run", "-n", "2"}, "COMMAND");
  ExpectRefusal({"run", "--worker", "2", "-n", "2", "true"},
                "\"--worker\" is not expected");
  ExpectRefusal({"bench", "allreduce", "--bytes", "6"}, "multiple of 4");
  ExpectRefusal({"coordinator", "--listen", "http://localhost:80"},
                "is not an address");
}

TEST(BenchTest, PrintsALineForEachSize) {
  for (const char* memory : {"shared", "heap"}) {
    const Outcome outcome =
        Execute(Muster({"bench", "allreduce", "--ranks", "3", "--workers", "2",
                        "--bytes", "8,1KiB", "--memory", memory, "--json"}));
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    EXPECT_THAT(Lines(outcome.out),
                ElementsAre(HasSubstr(R"({"bytes":8,"median_us":)"),
                            HasSubstr(R"({"bytes":1024,"median_us":)")));
  }
}

TEST(BenchTest, MeasuresAndChecksEveryOperator) {
  for (const char* op :
       {"reduce", "broadcast", "allgather", "gather", "scatter",
        "reduce_scatter", "alltoall", "send", "barrier", "all_reduce"}) {
    const Outcome outcome = Execute(
        Muster({"bench", op, "-n", "3", "--bytes", "60", "--time", "1ms"}));
    EXPECT_EQ(outcome.code, 0) << op << ": " << outcome.err;
    EXPECT_EQ(Lines(outcome.out).size(), 2) << outcome.out;
  }
  EXPECT_THAT(
      Execute(Muster({"bench", "allreduce", "-n", "99", "--dtype", "bfloat16"}))
          .err,
      HasSubstr("the sums of 99 ranks are not exact in bfloat16"));
}

}  // namespace
}  // namespace muster
