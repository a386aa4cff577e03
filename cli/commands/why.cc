#include <memory>

#include "cli/flags/command.h"
#include "cli/flags/flags.h"
#include "cli/format/output.h"
#include "client/cpp/common/coordinator_client.h"
#include "core/base/status.h"
#include "core/diagnosis/wording.h"
#include "muster/v1/ledger.grpc.pb.h"

namespace muster {
namespace {

struct WhyFlags {
  JobFlags target;
  absl::Duration patience = absl::Seconds(1);
};

absl::Status AskWhy(const WhyFlags& flags) {
  MUSTER_ASSIGN_OR_RETURN(const JobConnection job, flags.target.Connect());
  auto request = RequestFor<v1::WhyRequest>(job);
  *request.mutable_patience() = ToProto(flags.patience);
  // The coordinator may watch the job for 2 seconds, and then asks for stacks.
  MUSTER_ASSIGN_OR_RETURN(
      const v1::WhyResponse verdict,
      job.client->Call(&v1::Ledger::Stub::Why, request,
                       flags.target.client.timeout + absl::Seconds(3)));
  PrintLine(flags.target.client.json ? ToJson(verdict)
                                     : DescribeVerdict(verdict));
  if (flags.target.client.json || verdict.verdict() != v1::WhyResponse::HEALTHY)
    return absl::OkStatus();
  MUSTER_ASSIGN_OR_RETURN(
      const v1::SummarizeResponse summary,
      job.client->Call(&v1::Ledger::Stub::Summarize,
                       RequestFor<v1::SummarizeRequest>(job),
                       flags.target.client.timeout));
  for (const v1::Straggler& late : summary.stragglers())
    PrintLine("  but " + DescribeStraggler(late));
  return absl::OkStatus();
}

}  // namespace

void AddWhyCommand(Command muster) {
  const auto flags = std::make_shared<WhyFlags>();
  Command command = muster.Subcommand(
      "why",
      "Explain why a job is stuck or has failed, and which rank is at fault");
  flags->target.AddTo(command, "The job");
  command.Add("--patience", flags->patience,
              "How long a wait must have lasted to count as stuck");
  command.Footer(
      "The exit code is 0 for any verdict.\n\nExamples:\n  muster why train-7 "
      "--coordinator node-a:7400\n  muster why --local");
  command.Run([flags] { return ExitCode(AskWhy(*flags)); });
}

}  // namespace muster
