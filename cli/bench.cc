#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "bench/method.h"
#include "cli/child.h"
#include "cli/command.h"
#include "cli/launcher.h"
#include "cli/output.h"
#include "client/cpp/group.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {
namespace {

constexpr int64_t kMaxBytes = int64_t{4} << 30;

struct Flags {
  LaunchOptions launch = {.ranks = 2};
  std::vector<int64_t> sizes = {8, 64 << 10, 1 << 20, 25 << 20};
  std::string memory = "shared";
  bool json = false;
  bool as_rank = false;
};

absl::StatusOr<int> RunRank(const Flags& flags) {
  MUSTER_ASSIGN_OR_RETURN(const Group group, Join("bench"));
  Table table(
      {"       BYTES", "      MEDIAN", "     FASTEST", "  GB/S A RANK"});
  for (const int64_t bytes : flags.sizes) {
    std::vector<float> heap(flags.memory == "heap" ? bytes / sizeof(float) : 0);
    Tensor tensor = Tensor::Of(heap);
    if (flags.memory == "shared") {
      MUSTER_ASSIGN_OR_RETURN(
          tensor,
          AllocateShared(DType::kFloat32, {bytes / SizeOf(DType::kFloat32)}));
    }
    const bench::Subject subject = {
        group.rank(), group.size(), tensor.values<float>(),
        [&] { return group.AllReduce(tensor).Wait(); },
        [&] { return group.Barrier().Wait(); }};
    MUSTER_ASSIGN_OR_RETURN(const bench::Result result,
                            bench::Measure(subject));
    if (group.rank() != 0) continue;
    if (flags.json) {
      PrintLine(
          result.ToJson(absl::StrFormat(R"("workers":%d,"memory":"%s")",
                                        flags.launch.workers, flags.memory)));
      continue;
    }
    table.Add({absl::StrFormat("%12s", FormatBytes(bytes)),
               absl::StrFormat("%9.1f us", result.median_us),
               absl::StrFormat("%9.1f us", result.fastest_us),
               absl::StrFormat("%13.3f", static_cast<double>(bytes) /
                                             result.median_us / 1000)});
    table.Print();
  }
  return 0;
}

absl::StatusOr<int> RunAll(Flags flags) {
  for (const int64_t bytes : flags.sizes) {
    if (bytes <= 0 || bytes > kMaxBytes ||
        bytes % SizeOf(DType::kFloat32) != 0) {
      return Invalid("--bytes has ", bytes,
                     "; each size must be a multiple of 4, from 4 B to ",
                     FormatBytes(kMaxBytes));
    }
  }
  flags.launch.command = {OwnPath(),   "bench",
                          "allreduce", "--as-rank",
                          "--workers", absl::StrCat(flags.launch.workers),
                          "--bytes",   absl::StrJoin(flags.sizes, ","),
                          "--memory",  flags.memory};
  if (flags.json) flags.launch.command.emplace_back("--json");
  return Launch(flags.launch);
}

}  // namespace

void AddBenchCommand(Command muster) {
  const auto flags = std::make_shared<Flags>();
  Command command =
      muster.Subcommand("bench", "Measure a collective")
          .Subcommand("allreduce", "Measure and check a float32 sum");
  command.Add("-n,--ranks", flags->launch.ranks, "How many ranks")
      .Between(1, bench::kMaxRanks);
  command
      .Add("--workers", flags->launch.workers,
           "How many private workers, unless MUSTER_WORKER is set")
      .Between(1, bench::kMaxRanks);
  command.AddSizes("--bytes", flags->sizes,
                   "The sizes of the tensor; by default 8,64KiB,1MiB,25MiB");
  command.Add("--memory", flags->memory, "Where the tensor lies")
      .OneOf({"shared", "heap"});
  command.Add("--json", flags->json, "Print a line of JSON for each size");
  command.Add("--as-rank", flags->as_rank, "").Hidden();
  command.Run(
      [flags] { return flags->as_rank ? RunRank(*flags) : RunAll(*flags); });
}

}  // namespace muster
