#include <unistd.h>

#include <fstream>
#include <iostream>
#include <memory>

#include "absl/strings/str_replace.h"
#include "cli/flags/command.h"
#include "cli/flags/flags.h"
#include "cli/format/output.h"
#include "cli/format/trace_events.h"
#include "client/cpp/common/coordinator_client.h"
#include "core/base/clock.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "muster/v1/ledger.grpc.pb.h"

namespace muster {
namespace {

struct TraceFlags {
  JobFlags target;
  std::string output;
};

absl::Status WriteTrace(const TraceFlags& flags) {
  MUSTER_ASSIGN_OR_RETURN(const JobConnection job, flags.target.Connect());
  const absl::Duration timeout = flags.target.client.timeout;
  auto request = RequestFor<v1::ListWorksRequest>(job);
  // Read the newest works first. In the other order, a running job could add
  // pages as fast as they are read.
  request.set_newest_first(true);
  MUSTER_ASSIGN_OR_RETURN(
      const v1::ListWorksResponse list,
      job.client->ListAll(&v1::Ledger::Stub::ListWorks, request, timeout));
  if (list.works().empty())
    return absl::NotFoundError(
        absl::StrCat("the ledger has no works of job ", Quoted(job.name)));

  MUSTER_ASSIGN_OR_RETURN(
      const v1::SummarizeResponse summary,
      job.client->Call(&v1::Ledger::Stub::Summarize,
                       RequestFor<v1::SummarizeRequest>(job), timeout));
  const std::string json =
      ToJson(MakeTrace({list.works().begin(), list.works().end()}, Now()),
             /*camel_case=*/true);

  std::string path = flags.output;
  if (path.empty() && !flags.target.client.json && isatty(STDOUT_FILENO) != 0)
    path = absl::StrReplaceAll(job.name, {{"/", "_"}}) + ".trace.json";
  if (path.empty() || path == "-") {
    PrintLine(json);
  } else if (std::ofstream file(path); !(file << json << '\n' << std::flush)) {
    return SystemError("cannot write ", Quoted(path));
  } else {
    std::cerr << absl::StrCat("Wrote ", list.works_size(), " works to ",
                              Quoted(path),
                              ", which you can open in Perfetto.\n");
  }
  if (summary.works_without_detail() > 0)
    std::cerr << absl::StrCat(summary.works_without_detail(),
                              " more are counted but not kept in detail.\n");
  return absl::OkStatus();
}

}  // namespace

void AddTraceCommand(Command muster) {
  const auto flags = std::make_shared<TraceFlags>();
  Command command =
      muster.Subcommand("trace", "Write a job's works as a trace for Perfetto");
  flags->target.AddTo(command, "The job");
  command
      .Add("-o,--output", flags->output,
           "The file to write; by default standard output, or JOB.trace.json "
           "if standard output is a terminal")
      .As("PATH");
  command.Run([flags] { return ExitCode(WriteTrace(*flags)); });
}

}  // namespace muster
