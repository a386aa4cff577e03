// The Dispatch service, through `muster call` and `muster check`.

#include <csignal>

#include "tests/support/cluster.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

using testing::ContainsRegex;

class DispatchTest : public testing::Test {
 protected:
  DispatchTest() {
    cluster_.AwaitCli({"call", "barrier", "--workers", "w0,w1,w2"}, "done");
  }

  Cluster cluster_{{.workers = 3}};
};

TEST_F(DispatchTest, CallGivesEachWorkersResultAndLeavesOnlyTheLedger) {
  const Outcome sum =
      cluster_.Cli({"call", "allreduce", "[[1, 2], [-3, 0.1]]"});
  EXPECT_EQ(sum.code, 0) << sum.err;
  EXPECT_THAT(
      sum.out,
      ContainsRegex(
          R"(2 +w2 +0 +[0-9.]+.?s +float32\[2, 2\] \[3, 6, -9, 0.3\])"));
  EXPECT_THAT(cluster_
                  .Cli({"call", "Reduce-Scatter", "--op", "MAX", "--dtype",
                        "int64", "--workers", "w2, w0", "0=1,9", "0=5", "1=4,2",
                        "1=6", "--repeat", "3"})
                  .out,
              AllOf(ContainsRegex(R"(0 +w2 +2 .*int64\[2\] \[4, 9\])"),
                    ContainsRegex(R"(1 +w0 +2 .*int64\[\] \[6\])")));
  EXPECT_THAT(
      cluster_
          .Cli({"call", "topk", "--arg", "k=2", "0=[0.5, 3]", "1=[]", "2=[4]"})
          .out,
      HasSubstr("float32[2] [4, 3]  int64[2] [0, 1]  int32[2] [2, 0]"));
  EXPECT_THAT(cluster_
                  .Cli({"call", "allreduce", "complex64:[0, 1]", "--op",
                        "product", "--json"})
                  .out,
              AllOf(HasSubstr(R"("worker":"w1")"), HasSubstr(R"(0,-1])")));
  EXPECT_THAT(
      cluster_.Cli({"call", "broadcast", "uint64:\"18446744073709551615\",1"})
          .out,
      HasSubstr("[18446744073709551615, 1]"));
  cluster_.AwaitCli({"works", kJob}, "topk(k 2, float32[2])");
  EXPECT_THAT(
      cluster_.Cli({"status"}).out,
      AllOf(HasSubstr("has no groups"), HasSubstr(cluster_.worker_address(1))));
}

TEST_F(DispatchTest, CallNamesWhoFailed) {
  const Outcome mismatch =
      cluster_.Cli({"call", "allreduce", "0=1,2", "1=1,2,3", "2=1,2"});
  EXPECT_EQ(mismatch.code, 1);
  EXPECT_THAT(mismatch.err, HasSubstr("the ranks disagree; at fault: rank 1"));
  EXPECT_THAT(
      cluster_.Cli({"call", "allreduce", "0=int8:1", "1=int8:1", "2=int8:300"})
          .err,
      AllOf(HasSubstr("outside the range of int8"),
            HasSubstr("at fault: rank 2")));

  Freeze(cluster_.worker(1).pid());
  const Outcome frozen = cluster_.Cli({"call", "barrier", "--timeout", "1s"});
  EXPECT_THAT(frozen.out, ContainsRegex("w1 .*no answer"));
  EXPECT_THAT(frozen.err,
              AllOf(HasSubstr("at fault: rank 1"), HasSubstr("\"w1\"")));
  cluster_.worker(1).Stop(SIGKILL);
  EXPECT_THAT(cluster_.Cli({"call", "barrier", "--timeout", "1h"}).err,
              HasSubstr("at fault: rank 1"));
}

TEST_F(DispatchTest, BadCallsNameTheirCause) {
  for (const auto& [arguments, words] :
       std::vector<std::pair<Arguments, std::string>>{
           {{"call", "allreduce", "[[1], [2, 3]]"}, "is not a valid tensor"},
           {{"call", "allreduce", "float:1"},
            "dtype \"float\" is unknown; use one of bool, "},
           {{"call", "allreduce", "3=1"}, "is not a rank from 0 to 2"},
           {{"call", "allreduce", "float32:1", "--op", "bxor"},
            "bxor has no meaning for float32"},
           {{"call", "broadcast", "1", "--arg", "root_rank=3"},
            "root_rank is 3"},
           {{"call", "broadcast", "1", "--arg", "root"}, "is not NAME=NUMBER"},
           {{"call", "barrier", "--workers", "w0,nobody"},
            "no worker is called \"nobody\""},
           {{"call", "all_reduce"},
            "is unknown; the operators are allgather, allreduce, "},
           {{"call", "allreduce", "1,", "2"}, "as one word"},
           {{"call", "allreduce", "int64:9007199254740993"},
            "in double quotes"},
           {{"call", "topk", "1,2"}, "the argument k is missing"},
           {{"check", "--expect", "4"},
            "4 workers are expected, but there are 3"},
       }) {
    const Outcome outcome = cluster_.Cli(arguments);
    EXPECT_EQ(outcome.code, 1);
    EXPECT_THAT(outcome.err, HasSubstr(words));
  }
}

TEST_F(DispatchTest, ListsOperatorsAndExplainsTheirKernels) {
  EXPECT_THAT(
      cluster_.Cli({"call"}).out,
      HasSubstr("gather(KernelContext context, Tensor(r)[] inputs, Tensor(w)[] "
                "outputs, Rank root_rank) -> Tensor[]"));
  EXPECT_THAT(
      cluster_.Cli({"call", "--json"}).out,
      HasSubstr("topk's local kernel (core/kernels/operators/topk.cc)"));
  EXPECT_THAT(cluster_.Cli({"call", "allreduce", "1", "--explain"}).out,
              ContainsRegex("envelope +the envelope fallback.*\nlocal "
                            "+allreduce's local kernel"));
  EXPECT_THAT(
      cluster_
          .Grpcurl(
              "Dispatch/Explain",
              R"({"workers": 2, "call": {"operator": "allreduce", "wire_dtype": "DTYPE_BFLOAT16", "inputs": [{"dtype": "DTYPE_FLOAT32", "shape": [9000000]}]}})")
          .out,
      ContainsRegex(
          "sliced fallback.*allreduce's compressed kernel.*allreduce's gloo "
          "kernel.*allreduce's local kernel"));
}

TEST_F(DispatchTest, CheckMeasuresEachPairAndNamesTheUnreachable) {
  // No test depends on how fast the machine is.
  const Arguments check = {"check", "--bytes", "1MiB", "--slow-factor",
                           "1000000"};
  const Outcome healthy = cluster_.Cli(check);
  EXPECT_EQ(healthy.code, 0) << healthy.out << healthy.err;
  EXPECT_THAT(healthy.out,
              AllOf(HasSubstr("across 3 workers gave the right sums"),
                    ContainsRegex("w1 +w2 +[0-9.]+.?s +[0-9.]+ .iB/s")));

  Freeze(cluster_.worker(2).pid());
  Arguments more = check;
  more.insert(more.end(), {"--timeout", "3s", "--workers", "w0,w1,w2,w3"});
  const Outcome broken = cluster_.Cli(more);
  EXPECT_EQ(broken.code, 1);
  EXPECT_THAT(broken.out,
              AllOf(HasSubstr("across 2 workers gave the right sums"),
                    HasSubstr("Worker \"w2\" is unreachable"),
                    HasSubstr("Worker \"w3\" is unreachable"),
                    Not(HasSubstr("Worker \"w1\""))));
  EXPECT_THAT(cluster_.Cli({"check", "--workers", "w0,w1", "--json"}).out,
              AllOf(HasSubstr(R"("ok":true)"), HasSubstr("bytes_per_second")));
}

}  // namespace
}  // namespace muster
