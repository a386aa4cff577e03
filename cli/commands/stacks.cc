#include "core/diagnosis/stacks.h"

#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "cli/flags/command.h"
#include "cli/flags/flags.h"
#include "cli/format/output.h"
#include "client/cpp/common/coordinator_client.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "muster/v1/ledger.grpc.pb.h"

namespace muster {
namespace {

struct StacksFlags {
  JobFlags target;
  std::string group;
  std::vector<std::string> ranks;
  bool full = false;
};

absl::Status PrintStacks(const StacksFlags& flags) {
  std::vector<int> ranks;
  for (const std::string& list : flags.ranks) {
    for (const absl::string_view text : absl::StrSplit(list, ',')) {
      if (!absl::SimpleAtoi(text, &ranks.emplace_back()))
        return Invalid(
            "--rank is ", Quoted(list),
            "; it must be a rank, or ranks with commas between them");
    }
  }
  MUSTER_ASSIGN_OR_RETURN(const JobConnection job, flags.target.Connect());
  auto request = RequestFor<v1::StacksRequest>(job);
  request.set_group(flags.group);
  request.mutable_ranks()->Assign(ranks.begin(), ranks.end());
  MUSTER_ASSIGN_OR_RETURN(
      const v1::StacksResponse response,
      job.client->Call(&v1::Ledger::Stub::Stacks, request,
                       flags.target.client.timeout + absl::Seconds(1)));
  if (flags.target.client.json) {
    PrintLine(ToJson(response));
    return absl::OkStatus();
  }
  for (const v1::RankStacks& stacks : response.stacks()) {
    for (const std::string& line : DescribeStacks(stacks, flags.full))
      PrintLine(line);
    for (const v1::WorkRecord& work : response.last_works()) {
      if (std::ranges::binary_search(stacks.ranks(), work.top_rank()))
        PrintLine(absl::StrCat("  the last call of rank ", work.top_rank(),
                               " was ", Printable(work.signature()), " #",
                               work.sequence_number(), "  ",
                               Printable(work.context().call_site())));
    }
  }
  return absl::OkStatus();
}

}  // namespace

void AddStacksCommand(Command muster) {
  const auto flags = std::make_shared<StacksFlags>();
  Command command = muster.Subcommand("stacks",
                                      "Show where the Python threads of a "
                                      "job's ranks are, merging equal stacks");
  flags->target.AddTo(command, "The job");
  command
      .AddEach("--rank", flags->ranks,
               "Show only this rank; it can be repeated")
      .As("N");
  command
      .Add("--group", flags->group,
           "The top group whose ranks are shown; by default the largest")
      .As("NAME");
  command.Add("--full", flags->full,
              "Show all threads, and the frames of libraries too");
  command.Footer(
      "Examples:\n  muster stacks train-7 --coordinator node-a:7400\n  muster "
      "stacks --local --rank 3 --full");
  command.Run([flags] { return ExitCode(PrintStacks(*flags)); });
}

}  // namespace muster
