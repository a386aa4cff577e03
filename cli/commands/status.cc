#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "cli/flags/flags.h"
#include "cli/format/output.h"
#include "client/cpp/common/coordinator_client.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/diagnosis/wording.h"
#include "core/work/fault.h"
#include "muster/v1/ledger.grpc.pb.h"
#include "muster/v1/rendezvous.grpc.pb.h"

namespace muster {
namespace {

template <typename Messages>
std::string JsonArray(const Messages& messages) {
  return "[" +
         absl::StrJoin(messages, ",",
                       [](std::string* out, const auto& message) {
                         out->append(ToJson(message));
                       }) +
         "]";
}

void PrintWorkers(const v1::ListWorkersResponse& list) {
  if (list.workers().empty()) return PrintLine("No workers.");
  Table table({"WORKER", "PEER ADDRESS", "STATE", "RANKS", "GRPC ADDRESS"});
  for (const v1::Worker& worker : list.workers()) {
    const std::string state =
        worker.connected()
            ? "connected"
            : absl::StrCat("out of touch, lease ends in ",
                           worker.lease_left().seconds() + 1, "s");
    table.Add({worker.peer().name(), worker.peer().address(), state,
               absl::StrCat(worker.ranks()),
               worker.peer().grpc_address().empty()
                   ? "the coordinator's"
                   : worker.peer().grpc_address()});
  }
  table.Print();
}

// Describes the ranks that the group is still waiting for.
std::string YetToJoin(const v1::Group& group) {
  if (group.has_elasticity() && group.waiting().empty())
    return group.newcomers() == 0
               ? "-"
               : absl::StrCat(group.newcomers(), group.newcomers() == 1
                                                     ? " newcomer waits"
                                                     : " newcomers wait");
  if (const int come = group.waiting_size() + group.newcomers();
      group.has_elasticity() && come < group.elasticity().min_size())
    return absl::StrCat("at least ", group.elasticity().min_size() - come,
                        " more");
  std::vector<int> absent;
  for (int rank = 0; rank < group.size() && !group.waiting().empty(); ++rank) {
    if (!std::binary_search(group.waiting().begin(), group.waiting().end(),
                            rank))
      absent.push_back(rank);
  }
  return absent.empty() ? "-" : FormatRanks(absent);
}

void PrintGroups(const v1::ListGroupsResponse& list, const std::string& job) {
  if (list.groups().empty())
    return PrintLine(
        job.empty() ? "No groups."
                    : absl::StrCat("Job ", Quoted(job), " has no groups."));
  Table table({"JOB", "GROUP", "STATE", "SIZE", "GENERATION", "TIMEOUT",
               "YET TO JOIN"});
  for (const v1::Group& group : list.groups()) {
    table.Add({group.job(), group.name(),
               StateWord(v1::Group::State_Name(group.state())) +
                   (group.has_watched() ? ", watched" : ""),
               absl::StrCat(
                   group.size(),
                   group.has_elasticity()
                       ? absl::StrCat(" (", group.elasticity().min_size(), "-",
                                      group.elasticity().max_size(), ")")
                       : ""),
               group.has_generation()
                   ? absl::StrCat(group.generation().number())
                   : "-",
               group.has_watched()
                   ? "-"
                   : absl::FormatDuration(FromProto(group.options().timeout())),
               YetToJoin(group)});
  }
  table.Print();
  for (const v1::Group& group : list.groups()) {
    if (!group.generation().has_fault()) continue;
    PrintLine(absl::StrCat(
        "\nGroup ", Quoted(group.name()), " of job ", Quoted(group.job()),
        " failed: ", DescribeFault(group.generation().fault())));
  }
}

void PrintRateStats(const v1::SummarizeResponse& summary, bool over) {
  if (summary.rates().empty()) return;
  const auto percent = [](double share) {
    return absl::StrFormat("%.0f%%", 100 * share);
  };
  const auto per_second = [](double bytes) {
    return FormatBytes(std::llround(bytes)) + "/s";
  };
  PrintLine(absl::StrCat(over ? "\nFinal rates" : "\nRecent rates",
                         ", averaged over the ranks:"));
  Table table({"GROUP", "OPERATOR", "WORKS/S", "DATA", "BANDWIDTH", "WAITING",
               "RUNNING"});
  for (const v1::Rate& rate : summary.rates()) {
    table.Add({rate.group(), rate.operator_(),
               absl::StrFormat("%.*f", rate.works_per_second() < 100 ? 1 : 0,
                               rate.works_per_second()),
               per_second(rate.bytes_per_second()),
               rate.running() > 0
                   ? per_second(rate.bytes_per_second() / rate.running())
                   : "-",
               percent(rate.waiting()), percent(rate.running())});
  }
  table.Print();
  PrintLine("");
  if (summary.stragglers().empty()) PrintLine("No rank is repeatedly late.");
  for (const v1::Straggler& late : summary.stragglers())
    PrintLine(absl::StrCat("Straggler: ", DescribeStraggler(late), "."));
}

absl::Status ShowStatus(const JobFlags& flags) {
  MUSTER_ASSIGN_OR_RETURN(const JobConnection job,
                          flags.Connect(/*needs_job=*/false));
  const absl::Duration timeout = flags.client.timeout;

  // A token that is scoped to a job may not list the workers.
  const auto workers =
      job.client->ListAll(&v1::Rendezvous::Stub::ListWorkers, {}, timeout);
  if (!absl::IsPermissionDenied(workers.status()))
    MUSTER_RETURN_IF_ERROR(workers.status());
  MUSTER_ASSIGN_OR_RETURN(
      const auto groups,
      job.client->ListAll(&v1::Rendezvous::Stub::ListGroups,
                          RequestFor<v1::ListGroupsRequest>(job), timeout));
  v1::SummarizeResponse summary;
  if (!job.name.empty()) {
    MUSTER_ASSIGN_OR_RETURN(
        summary,
        job.client->Call(&v1::Ledger::Stub::Summarize,
                         RequestFor<v1::SummarizeRequest>(job), timeout));
  }
  if (flags.client.json) {
    PrintLine(absl::StrCat(
        R"({"workers":)", workers.ok() ? JsonArray(workers->workers()) : "[]",
        R"(,"groups":)", JsonArray(groups.groups()), R"(,"rates":)",
        JsonArray(summary.rates()), R"(,"stragglers":)",
        JsonArray(summary.stragglers()), "}"));
  } else {
    if (workers.ok()) {
      PrintWorkers(*workers);
      if (!job.log.empty())
        PrintLine("The log of the private servers is " + Printable(job.log));
      PrintLine("");
    }
    PrintGroups(groups, job.name);
    if (job.name.empty() || groups.groups().empty()) return absl::OkStatus();
    MUSTER_ASSIGN_OR_RETURN(const v1::WhyResponse why,
                            job.client->Call(&v1::Ledger::Stub::Why,
                                             RequestFor<v1::WhyRequest>(job),
                                             timeout + absl::Seconds(3)));
    PrintRateStats(summary, why.final());
    if (!why.final() && why.verdict() != v1::WhyResponse::HEALTHY &&
        why.verdict() != v1::WhyResponse::UNKNOWN &&
        why.verdict() != v1::WhyResponse::IDLE)
      PrintLine("\nThe job is stuck. " + DescribeVerdict(why));
  }
  return absl::OkStatus();
}

}  // namespace

void AddStatusCommand(Command muster) {
  const auto flags = std::make_shared<JobFlags>();
  Command command = muster.Subcommand(
      "status",
      "Show the workers and the groups, and a job's rates and stragglers");
  flags->AddTo(command,
               "Show only this job's groups, and add its rates and stragglers");
  command.Run([flags] { return ExitCode(ShowStatus(*flags)); });
}

}  // namespace muster
