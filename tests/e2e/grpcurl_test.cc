// The services as a stock client sees them, through reflection alone.

#include <csignal>

#include "absl/strings/str_split.h"
#include "tests/support/cluster.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

std::vector<std::string> LinesPrintedBy(const Arguments& command) {
  return absl::StrSplit(Execute(command).out, '\n', absl::SkipEmpty());
}

TEST(GrpcurlTest, ListsAndDescribesWithComments) {
  const Cluster cluster({.workers = 0});
  EXPECT_THAT(LinesPrintedBy(GrpcurlWith({cluster.address(), "list"})),
              testing::IsSupersetOf({"grpc.health.v1.Health",
                                     "muster.v1.Ledger", "muster.v1.Rendezvous",
                                     "muster.v1.Store", "muster.v1.Workers"}));
  EXPECT_THAT(Execute(GrpcurlWith({cluster.address(), "describe",
                                   "muster.v1.Store.Get"}))
                  .out,
              HasSubstr("DEADLINE_EXCEEDED"));
  EXPECT_EQ(Execute(GrpcurlWith({cluster.address(), "describe"})).code, 0);
  EXPECT_NE(
      Execute(GrpcurlWith({cluster.address(), "describe", "muster.v1.Nothing"}))
          .code,
      0);
}

TEST(GrpcurlTest, HealthNeedsNoTokenAndEveryOtherRpcDoes) {
  Cluster cluster({.variables = {{"MUSTER_TOKEN", "secret"}}});
  for (const std::string& address :
       {cluster.address(), cluster.worker_address(0)}) {
    EXPECT_THAT(
        Execute(GrpcurlWith({address, "grpc.health.v1.Health/Check"})).out,
        HasSubstr("\"SERVING\""));
  }
  int methods = 0;
  for (const std::string& address :
       {cluster.address(), cluster.worker_address(0)}) {
    for (const std::string& service :
         LinesPrintedBy(GrpcurlWith({address, "list"}))) {
      if (!service.starts_with("muster.")) continue;
      for (const std::string& method :
           LinesPrintedBy(GrpcurlWith({address, "list", service}))) {
        const auto call = [&](const std::string& token) {
          return Execute(GrpcurlWith({"-H", "authorization: Bearer " + token,
                                      "-d", "{}", address, method}));
        };
        EXPECT_THAT(call("wrong").err, HasSubstr("Unauthenticated")) << method;
        // With the token, an empty request gets as far as the service.
        const Outcome empty = call("secret");
        EXPECT_TRUE(empty.code == 0 ||
                    empty.err.find("InvalidArgument") != std::string::npos)
            << method << ": " << empty.err;
        ++methods;
      }
    }
  }
  EXPECT_GE(methods, 44);
}

TEST(GrpcurlTest, RepeatedRequestCountsOnce) {
  const Cluster cluster({.workers = 0});
  for (int i = 0; i < 2; ++i) {
    EXPECT_THAT(
        cluster
            .Grpcurl(
                "Store/Add",
                R"({"job":"job","key":"n","amount":5,"request_id":"once"})")
            .out,
        HasSubstr(R"("value": "5")"));
  }
  EXPECT_EQ(cluster.Cli({"store", "get", "n"}).out, "5\n");
}

TEST(GrpcurlTest, JoinsAndLeavesWithoutAWorker) {
  const Cluster cluster({.workers = 0});
  Process first(cluster.GrpcurlCommand(
      "Rendezvous/JoinGroup",
      R"({"job":"job","group":"g","rank":0,"size":2,"member_id":"a"})"));
  EXPECT_THAT(
      cluster
          .Grpcurl(
              "Rendezvous/JoinGroup",
              R"({"job":"job","group":"g","rank":1,"size":2,"member_id":"b"})")
          .out,
      HasSubstr("STATE_ACTIVE"));
  EXPECT_EQ(first.Wait(), 0);
  for (const char* member : {"a", "b"}) {
    EXPECT_EQ(
        cluster
            .Grpcurl("Rendezvous/LeaveGroup",
                     absl::StrCat(R"({"job":"job","group":"g","member_id":")",
                                  member, "\"}"))
            .code,
        0);
  }
  EXPECT_THAT(cluster.Grpcurl("Rendezvous/ListGroups", "{}").out,
              HasSubstr("STATE_ENDED"));
  EXPECT_EQ(
      cluster.Grpcurl("Rendezvous/DeleteGroup", R"({"job":"job","group":"g"})")
          .code,
      0);
  EXPECT_THAT(
      cluster.Grpcurl("Rendezvous/GetGroup", R"({"job":"job","group":"g"})")
          .err,
      HasSubstr("NotFound"));
}

TEST(GrpcurlTest, ErrorCarriesTheFaultAsATypedDetail) {
  const Cluster cluster({.workers = 0});
  EXPECT_THAT(
      cluster
          .Grpcurl("Rendezvous/JoinGroup",
                   R"({"job":"job","group":"g","size":2,"timeout":"0.05s"})")
          .err,
      AllOf(HasSubstr("at fault: rank 1"), HasSubstr("muster.v1.Fault"),
            HasSubstr("atFault"), HasSubstr("KIND_TIMEOUT")));
}

TEST(GrpcurlTest, CallerThatGoesAwayNoLongerWaits) {
  const Cluster cluster({.workers = 0});
  Process caller(cluster.GrpcurlCommand(
      "Rendezvous/JoinGroup", R"({"job":"job","group":"g","size":2})"));
  cluster.AwaitCli({"status", "--json"}, R"("waiting":[0])");
  caller.Stop(SIGKILL);
  cluster.AwaitCli({"status", "--json"}, R"("waiting":[])");
}

TEST(GrpcurlTest, WaitingCallsGetAStatusWhenTheCoordinatorStops) {
  Cluster cluster;
  Process barrier(cluster.GrpcurlCommand(
      "Store/Barrier", R"({"job":"job","key":"b","size":2})"));
  Process watch(cluster.GrpcurlCommand("Store/Watch", R"({"job":"job"})"));
  watch.AwaitOutput(R"("key": "b")");
  EXPECT_EQ(cluster.coordinator().Stop(SIGTERM), 0);
  for (Process* caller : {&barrier, &watch}) {
    EXPECT_NE(caller->Wait(), 0);
    EXPECT_THAT(caller->err(), HasSubstr("Code: Unavailable"));
  }
  // The watch may be between two messages, and then has gRPC's own wording.
  EXPECT_THAT(barrier.err(), HasSubstr("the coordinator is stopping"));
}

}  // namespace
}  // namespace muster
