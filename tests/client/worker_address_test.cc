#include "client/cpp/common/worker_address.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

TEST(WorkerAddressTest, CommonSpellingsAreUnderstood) {
  for (const auto& [typed, meant] :
       {std::pair{" node-a:7401\n", "node-a:7401"},
        {"http://node-a:7401/", "node-a:7401"},
        {"dns:///node-a:7401", "node-a:7401"},
        {"[::1]:7401", "[::1]:7401"},
        {"unix:///run/w.sock", "/run/w.sock"},
        {"unix:w:1", "./w:1"},
        {"/not/there/yet.sock", "/not/there/yet.sock"}})
    EXPECT_EQ(ParseWorkerAddress(typed, /*has_tls=*/false).value_or("refused"),
              meant);
}

TEST(WorkerAddressTest, TextThatCanNeverBeAnAddressIsRefused) {
  for (const char* typed : {"7401", "10.0.0.1", "node-a:port", "~/w.sock",
                            "'/run/w.sock'", "https://node-a:7401"})
    EXPECT_THAT(ParseWorkerAddress(typed, /*has_tls=*/false),
                FailsWith(Code::kInvalidArgument, "MUSTER_WORKER"))
        << typed;
}

}  // namespace
}  // namespace muster
