#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "cli/flags.h"
#include "cli/output.h"
#include "client/cpp/coordinator_client.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/work/fault.h"
#include "muster/v1/rendezvous.grpc.pb.h"

namespace muster {
namespace {

struct Flags {
  std::string job;
  ClientFlags client;
};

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

// The ranks that others are waiting for.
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
               StateWord(v1::Group::State_Name(group.state())),
               absl::StrCat(
                   group.size(),
                   group.has_elasticity()
                       ? absl::StrCat(" (", group.elasticity().min_size(), "-",
                                      group.elasticity().max_size(), ")")
                       : ""),
               group.has_generation()
                   ? absl::StrCat(group.generation().number())
                   : "-",
               absl::FormatDuration(FromProto(group.options().timeout())),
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

absl::Status ShowStatus(const Flags& flags) {
  MUSTER_ASSIGN_OR_RETURN(const std::string token, flags.client.token.Read());
  MUSTER_ASSIGN_OR_RETURN(
      const auto client,
      CoordinatorClient::Create(flags.client.coordinator, token));
  if (!flags.job.empty()) MUSTER_RETURN_IF_ERROR(CheckName("job", flags.job));
  v1::ListGroupsRequest request;
  request.set_job(flags.job);
  MUSTER_ASSIGN_OR_RETURN(const auto workers,
                          client->ListAll(&v1::Rendezvous::Stub::ListWorkers,
                                          {}, flags.client.timeout));
  MUSTER_ASSIGN_OR_RETURN(const auto groups,
                          client->ListAll(&v1::Rendezvous::Stub::ListGroups,
                                          request, flags.client.timeout));
  if (flags.client.json) {
    PrintLine(absl::StrCat(R"({"workers":)", JsonArray(workers.workers()),
                           R"(,"groups":)", JsonArray(groups.groups()), "}"));
  } else {
    PrintWorkers(workers);
    PrintLine("");
    PrintGroups(groups, flags.job);
  }
  return absl::OkStatus();
}

}  // namespace

void AddStatusCommand(Command muster) {
  const auto flags = std::make_shared<Flags>();
  Command command =
      muster.Subcommand("status", "Show the workers and the groups");
  command.Add("JOB,--job", flags->job, "Show only this job's groups")
      .OrEnv("MUSTER_JOB");
  flags->client.AddTo(command);
  command.Run([flags] { return ExitCode(ShowStatus(*flags)); });
}

}  // namespace muster
