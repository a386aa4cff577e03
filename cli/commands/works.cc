#include <algorithm>
#include <climits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "cli/flags/flags.h"
#include "cli/format/output.h"
#include "client/cpp/common/coordinator_client.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/work/fault.h"
#include "muster/v1/ledger.grpc.pb.h"

namespace muster {
namespace {

using Stub = v1::Ledger::Stub;

constexpr int kTableRows = 40;

struct WorksFlags : JobFlags {
  std::string group;
  int rank = -1;
  std::string state;
  int limit = -1;
  bool summary = false;
  bool follow = false;
};

class WorksView {
 public:
  WorksView(const WorksFlags& flags, CoordinatorClient& client)
      : flags_(flags), client_(client) {
    filter_.set_group(flags.group);
    if (flags.rank >= 0) filter_.set_rank(flags.rank);
    v1::WorkRecord::State state = v1::WorkRecord::STATE_UNSPECIFIED;
    v1::WorkRecord::State_Parse("STATE_" + absl::AsciiStrToUpper(flags.state),
                                &state);
    filter_.set_state(state);
  }

  absl::Status ShowWorks() {
    const int limit = flags_.limit > 0                          ? flags_.limit
                      : flags_.limit == 0 || flags_.client.json ? INT_MAX
                                                                : kTableRows;
    auto request = MakeRequest<v1::ListWorksRequest>();
    request.set_newest_first(true);
    std::vector<v1::WorkRecord> works;
    int64_t revision = INT64_MAX;
    do {
      request.set_page_size(limit - static_cast<int>(works.size()));
      MUSTER_ASSIGN_OR_RETURN(
          const v1::ListWorksResponse page,
          client_.Call(&Stub::ListWorks, request, flags_.client.timeout));
      works.insert(works.end(), page.works().begin(), page.works().end());
      revision = std::min(revision, page.revision());
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty() && std::ssize(works) < limit);

    // Workers report independently, so sort to list the ranks of each
    // collective together.
    std::sort(works.begin(), works.end(),
              [](const v1::WorkRecord& a, const v1::WorkRecord& b) {
                return std::tuple(a.group(), a.generation(),
                                  a.sequence_number(), a.rank()) <
                       std::tuple(b.group(), b.generation(),
                                  b.sequence_number(), b.rank());
              });
    if (works.empty() && !flags_.client.json && !flags_.follow) {
      PrintLine(absl::StrCat("The ledger has no matching works of job ",
                             Quoted(flags_.job), "."));
      return absl::OkStatus();
    }
    Print(works);
    if (flags_.follow) return Follow(revision);
    if (!flags_.client.json && !request.page_token().empty())
      PrintLine(absl::StrCat("These are the latest ", limit,
                             "; --limit 0 shows all that are kept."));
    return absl::OkStatus();
  }

  absl::Status ShowSummary() {
    v1::SummarizeRequest request;
    request.set_job(flags_.job);
    MUSTER_ASSIGN_OR_RETURN(
        const v1::SummarizeResponse summary,
        client_.Call(&Stub::Summarize, request, flags_.client.timeout));
    Table table({"GROUP", "OPERATOR", "SUCCEEDED", "FAILED", "BYTES",
                 "MEAN DURATION", "WAITED", "RAN"});
    for (const v1::WorkTotals& totals : summary.totals()) {
      if (!flags_.group.empty() && totals.group() != flags_.group) continue;
      if (flags_.client.json) PrintLine(ToJson(totals));
      const auto mean = [&](const google::protobuf::Duration& sum) {
        return totals.succeeded() == 0
                   ? "-"
                   : FormatElapsed(FromProto(sum) / totals.succeeded());
      };
      table.Add(
          {totals.group(), totals.operator_(), absl::StrCat(totals.succeeded()),
           absl::StrCat(totals.failed()), FormatBytes(totals.bytes()),
           mean(totals.duration()), mean(totals.waited()), mean(totals.ran())});
    }
    if (flags_.client.json) return absl::OkStatus();
    table.Print();
    if (summary.works_without_detail() > 0)
      PrintLine(absl::StrCat(
          summary.works_without_detail(),
          " of the job's works are counted but not kept in detail."));
    return absl::OkStatus();
  }

 private:
  template <typename Request>
  Request MakeRequest() const {
    Request request;
    request.set_job(flags_.job);
    *request.mutable_filter() = filter_;
    return request;
  }

  absl::Status Follow(int64_t revision) {
    auto request = MakeRequest<v1::WatchWorksRequest>();
    request.set_after_revision(revision);
    return client_.Stream(&Stub::AsyncWatchWorks, request,
                          flags_.client.timeout,
                          [&](const v1::WatchWorksResponse& news) {
                            request.set_after_revision(news.revision());
                            Print(news.works());
                            return FlushOutput().ok();
                          });
  }

  template <typename Works>
  void Print(const Works& works) {
    for (const v1::WorkRecord& work : works) {
      if (flags_.client.json) {
        PrintLine(ToJson(work));
        continue;
      }
      std::string state = StateWord(v1::WorkRecord::State_Name(work.state()));
      if (!work.fault().at_fault().empty())
        absl::StrAppend(&state, "; ", DescribeBlame(work.fault()));
      table_.Add(
          {work.group(), absl::StrCat(work.generation()),
           absl::StrCat(work.sequence_number()), absl::StrCat(work.rank()),
           work.signature(), FormatBytes(work.bytes()),
           work.has_duration() ? FormatElapsed(FromProto(work.duration()))
                               : "-",
           work.has_waited() ? FormatElapsed(FromProto(work.waited())) : "-",
           state, work.context().call_site()});
    }
    if (!flags_.client.json) table_.Print();
  }

  const WorksFlags& flags_;
  CoordinatorClient& client_;
  v1::WorkFilter filter_;
  Table table_{{"GROUP", "GEN", "SEQ", "RANK", "SIGNATURE", "BYTES", "DURATION",
                "WAITED", "STATE", "CALL SITE"}};
};

absl::Status Show(WorksFlags flags) {
  if (!flags.group.empty())
    MUSTER_RETURN_IF_ERROR(CheckName("group", flags.group));
  if (flags.summary &&
      (flags.follow || flags.rank >= 0 || !flags.state.empty()))
    return Invalid(
        "--summary cannot be combined with --follow, --rank or --state");
  MUSTER_ASSIGN_OR_RETURN(const JobConnection job, flags.Connect());
  flags.job = job.name;
  WorksView view(flags, *job.client);
  return flags.summary ? view.ShowSummary() : view.ShowWorks();
}

}  // namespace

void AddWorksCommand(Command muster) {
  const auto flags = std::make_shared<WorksFlags>();
  Command command =
      muster.Subcommand("works", "Show a job's works from the ledger");
  flags->AddTo(command, "The job");
  command.Add("--group", flags->group, "Show only this group's works")
      .As("NAME");
  command.Add("--rank", flags->rank, "Show only this rank's works")
      .Between(0, INT_MAX);
  command.Add("--state", flags->state, "Show only the works in this state")
      .OneOf({"waiting", "running", "succeeded", "failed"});
  command
      .Add("--limit", flags->limit,
           "Show only the latest N works, or all if N is 0; by default 40, or "
           "all with --json")
      .Between(0, INT_MAX);
  command.Add("--summary", flags->summary,
              "Show the totals by group and operator instead");
  command.Add("-f,--follow", flags->follow,
              "Keep showing works as they change");

  command.Run([flags] { return ExitCode(Show(*flags)); });
}

}  // namespace muster
