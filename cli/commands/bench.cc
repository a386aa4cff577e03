#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "bench/method.h"
#include "cli/flags/command.h"
#include "cli/format/output.h"
#include "cli/format/tensor_text.h"
#include "cli/launch/child.h"
#include "cli/launch/launcher.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/message/tensor_message.h"
#include "muster/group.h"

namespace muster {
namespace {

using bench::Collective;

constexpr int64_t kMaxBytes = int64_t{4} << 30;

struct BenchFlags {
  Collective collective;
  LaunchOptions launch = {.ranks = 2};
  std::vector<int64_t> sizes = {8, 64 << 10, 1 << 20, 25 << 20};
  std::string memory = "shared";
  std::string dtype = "float32";
  absl::Duration time = absl::Milliseconds(600);
  bool json = false;
  bool as_rank = false;
};

const char* NameOf(Collective collective) {
  return bench::kCollectiveNames[static_cast<int>(collective)];
}

absl::Status Call(const Group& group, Collective collective,
                  const Tensor& input, const Tensor& output) {
  switch (collective) {
    case Collective::kAllReduce:
      return group.AllReduce(input).Wait();
    case Collective::kReduce:
      return group.Reduce(input, {.reduce_op = ReduceOp::kMax}).Wait();
    case Collective::kBroadcast:
      return group.Broadcast(input).Wait();
    case Collective::kAllGather:
      return group.AllGather(output, input).Wait();
    case Collective::kGather:
      return group.Gather(output, input).Wait();
    case Collective::kScatter:
      return group.Scatter(output, input).Wait();
    case Collective::kReduceScatter:
      return group.ReduceScatter(output, input).Wait();
    case Collective::kAllToAll:
      return group.AllToAll(output, input).Wait();
    case Collective::kSend: {
      const Work received =
          group.Recv(output, (group.rank() + group.size() - 1) % group.size());
      absl::Status status =
          group.Send(input, (group.rank() + 1) % group.size()).Wait();
      status.Update(received.Wait());
      return status;
    }
    case Collective::kBarrier:
      break;
  }
  return group.Barrier().Wait();
}

absl::StatusOr<bench::Result> Measure(const Group& group,
                                      const BenchFlags& flags, DType dtype,
                                      const bench::Trial& trial) {
  const auto allocate = [&](int64_t count) {
    return flags.memory == "heap" || count == 0
               ? AllocateHeap(dtype, {count})
               : AllocateShared(dtype, {count});
  };
  MUSTER_ASSIGN_OR_RETURN(const Tensor input, allocate(trial.input()));
  MUSTER_ASSIGN_OR_RETURN(const Tensor output, allocate(trial.output()));
  return bench::Measure(
      {trial, input.data(), output.data(),
       [&] { return Call(group, flags.collective, input, output); },
       [&] { return group.Barrier().Wait(); },
       [&](absl::Span<float> values) {
         return group
             .AllReduce(Tensor::Of(values), {.reduce_op = ReduceOp::kMax})
             .Wait();
       }},
      flags.time);
}

absl::StatusOr<int> RunRank(const BenchFlags& flags, DType dtype) {
  MUSTER_ASSIGN_OR_RETURN(const Group group, Join("bench"));
  Table table(
      {"       BYTES", "      MEDIAN", "     FASTEST", "  GB/S A RANK"});
  for (const int64_t bytes : flags.sizes) {
    const bench::Trial trial(flags.collective, dtype, bytes, group.rank(),
                             group.size());
    MUSTER_ASSIGN_OR_RETURN(const bench::Result result,
                            Measure(group, flags, dtype, trial));
    const int64_t real_bytes =
        flags.collective == Collective::kBarrier
            ? 0
            : std::max(trial.input(), trial.output()) * SizeOf(dtype);
    if (group.rank() != 0) continue;
    if (flags.json) {
      PrintLine(result.ToJson(absl::StrFormat(
          R"("workers":%d,"memory":"%s","dtype":"%s","operator":"%s","tensor_bytes":%d)",
          flags.launch.workers, flags.memory, flags.dtype,
          NameOf(flags.collective), real_bytes)));
      continue;
    }
    table.Add({absl::StrFormat("%12s", FormatBytes(real_bytes)),
               absl::StrFormat("%9.1f us", result.median_us),
               absl::StrFormat("%9.1f us", result.fastest_us),
               absl::StrFormat("%13.3f", static_cast<double>(real_bytes) /
                                             result.median_us / 1000)});
    table.Print();
  }
  return 0;
}

absl::StatusOr<int> RunAll(BenchFlags flags, DType dtype) {
  for (const int64_t bytes : flags.sizes) {
    if (bytes <= 0 || bytes > kMaxBytes || bytes % SizeOf(dtype) != 0)
      return Invalid("--bytes has ", bytes,
                     "; each size must be a positive multiple of ",
                     SizeOf(dtype), ", and at most ", FormatBytes(kMaxBytes));
  }
  if (bench::Trial(flags.collective, dtype, 8, 0, flags.launch.ranks)
          .MostCalls() == 0)
    return Invalid("the sums of ", flags.launch.ranks,
                   " ranks are not exact in ", flags.dtype,
                   ", so the results cannot be checked; use fewer ranks or a "
                   "wider --dtype");
  flags.launch.command = {OwnPath(),
                          "bench",
                          NameOf(flags.collective),
                          "--as-rank",
                          "--workers",
                          absl::StrCat(flags.launch.workers),
                          "--bytes",
                          absl::StrJoin(flags.sizes, ","),
                          "--memory",
                          flags.memory,
                          "--time",
                          absl::FormatDuration(flags.time)};
  if (dtype != DType::kFloat32)
    flags.launch.command.push_back("--dtype=" + flags.dtype);
  if (flags.json) flags.launch.command.emplace_back("--json");
  return Launch(flags.launch);
}

void AddCollective(Command bench, Collective collective) {
  const auto flags = std::make_shared<BenchFlags>(BenchFlags{collective});
  if (collective == Collective::kBarrier) flags->sizes = {8};
  Command command =
      bench.Subcommand(NameOf(collective), "Measure and check this operator");
  command.Add("-n,--ranks", flags->launch.ranks, "The number of ranks")
      .Between(collective == Collective::kSend ? 2 : 1, bench::kMaxRanks);
  command
      .Add(
          "--workers", flags->launch.workers,
          "The number of private workers to start, unless MUSTER_WORKER is set")
      .Between(1, bench::kMaxRanks);
  command
      .Add("--job", flags->launch.job,
           "The job's name; by default a unique name is generated")
      .As("NAME")
      .OrEnv("MUSTER_JOB");
  auto sizes =
      command.AddSizes("--bytes", flags->sizes,
                       "The sizes to measure, each the size of a rank's larger "
                       "tensor; by default 8,64KiB,1MiB,25MiB");
  auto memory =
      command.Add("--memory", flags->memory, "Where the tensors are allocated");
  memory.OneOf({"shared", "heap"});
  if (collective == Collective::kBarrier) {
    sizes.Hidden();
    memory.Hidden();
  }
  if (collective == Collective::kAllReduce)
    command.Add("--dtype", flags->dtype, "The tensor's dtype")
        .OneOf({"float32", "float16", "bfloat16", "float64"});
  command.Add("--time", flags->time, "How long to measure each size");
  command.Add("--json", flags->json, "Print a line of JSON for each size");
  command.Add("--as-rank", flags->as_rank, "").Hidden();
  command.Run([flags]() -> absl::StatusOr<int> {
    MUSTER_ASSIGN_OR_RETURN(const v1::Dtype named, ParseDtype(flags->dtype));
    MUSTER_ASSIGN_OR_RETURN(const DType dtype, ReadDType(named));
    return flags->as_rank ? RunRank(*flags, dtype) : RunAll(*flags, dtype);
  });
}

}  // namespace

void AddBenchCommand(Command muster) {
  Command bench = muster.Subcommand("bench", "Measure a collective");
  bench.Footer(
      "Example:\n  muster bench allreduce --ranks 4 --bytes 8,1MiB --time "
      "500ms");
  for (size_t i = 0; i < bench::kCollectiveNames.size(); ++i)
    AddCollective(bench, static_cast<Collective>(i));
}

}  // namespace muster
