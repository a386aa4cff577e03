// Programs that have nothing of Muster but its protos.

#include <filesystem>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/process.h"
#include "tests/support/cluster.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

// Whether `output` is the lines of `expected`, in which "..." stands for any.
bool Fits(absl::Span<const std::string> output,
          absl::Span<const std::string> expected) {
  if (expected.empty()) return output.empty();
  if (expected[0] != "...")
    return !output.empty() && output[0] == expected[0] &&
           Fits(output.subspan(1), expected.subspan(1));
  for (size_t skipped = 0; skipped <= output.size(); ++skipped) {
    if (Fits(output.subspan(skipped), expected.subspan(1))) return true;
  }
  return false;
}

std::vector<std::string> LinesOf(absl::string_view text) {
  return absl::StrSplit(text, '\n', absl::SkipEmpty());
}

TEST(StockClientsTest, CookbookRunsAsWritten) {
  std::string script = "set -euo pipefail\nexec 2>&1\n";
  std::vector<std::string> expected;
  const std::vector<std::string> blocks =
      absl::StrSplit(ReadFile("docs/grpcurl.md"), "```");
  for (size_t i = 1; i < blocks.size(); i += 2) {
    if (absl::string_view block = blocks[i];
        absl::ConsumePrefix(&block, "sh\n")) {
      absl::StrAppend(&script, block, "echo ====\n");
      expected.emplace_back();
    } else {
      ASSERT_TRUE(absl::ConsumePrefix(&block, "text\n"));
      expected.back() = std::string(block);
    }
  }
  ASSERT_GE(expected.size(), 10);

  const TempFolder folder;
  const Process up(
      Muster({"up", "--listen", "127.0.0.1:0", "--socket", folder / "socket"}));
  const Variables variables = {
      {"MUSTER_COORDINATOR",
       up.AwaitOutput("coordinator listening on ([^\n]*)\n")},
      {"PATH", std::filesystem::path(GetEnv("GRPCURL")).parent_path().string() +
                   ":/usr/bin:/bin"}};
  const Outcome outcome = Execute({"/bin/bash", "-c", script}, variables);
  ASSERT_EQ(outcome.code, 0) << outcome.out;
  const std::vector<std::string> outputs =
      absl::StrSplit(outcome.out, "====\n");
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(Fits(LinesOf(outputs.at(i)), LinesOf(expected[i])))
        << outputs[i] << "is not\n"
        << expected[i];
}

TEST(StockClientsTest, PythonWithGeneratedStubsReduces256MiB) {
  const TempFolder stubs;
  const Outcome generated =
      Execute({"/usr/bin/protoc", "-Iproto", "-I/usr/include",
               "--python_out=" + stubs.path(), "--grpc_out=" + stubs.path(),
               "--plugin=protoc-gen-grpc=/usr/bin/grpc_python_plugin",
               "muster/v1/collectives.proto", "muster/v1/call.proto",
               "muster/v1/common.proto"});
  ASSERT_EQ(generated.code, 0) << generated.err;

  const Cluster cluster({.workers = 2});
  std::vector<std::unique_ptr<Process>> ranks(2);
  for (int rank = 0; rank < 2; ++rank) {
    ranks[rank] = std::make_unique<Process>(
        Arguments{"/usr/bin/python3", "examples/grpc_allreduce.py",
                  cluster.worker_address(rank), std::to_string(rank), "2",
                  "--mebibytes", "256"},
        Variables{{"PYTHONPATH", stubs.path()}});
  }
  for (const auto& rank : ranks) {
    EXPECT_EQ(rank->Wait(), 0) << rank->err();
    EXPECT_THAT(rank->out(), HasSubstr("256 of 256 MiB are the right sum"));
  }
}

TEST(StockClientsTest, ReferenceNamesEveryRpcAndOperator) {
  const Cluster cluster;
  const std::string api = ReadFile("docs/api.md");
  for (const std::string& address :
       {cluster.address(), cluster.worker_address(0)}) {
    for (const std::string& service :
         LinesOf(Execute(GrpcurlWith({address, "list"})).out)) {
      if (!service.starts_with("muster.")) continue;
      for (const std::string& method :
           LinesOf(Execute(GrpcurlWith({address, "list", service})).out))
        EXPECT_THAT(api,
                    HasSubstr("`" + method.substr(service.size() + 1) + "`"));
    }
  }
  const std::string operators = ReadFile("docs/operators.md");
  for (const std::string& line : LinesOf(cluster.Cli({"call"}).out)) {
    if (line[0] == ' ') continue;
    EXPECT_THAT(operators,
                HasSubstr("`" + line.substr(0, line.find('(')) + "`"));
  }
}

}  // namespace
}  // namespace muster
