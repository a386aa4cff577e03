#include "core/diagnosis/evidence.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/proto_time.h"
#include "core/base/text.h"
#include "core/work/fault.h"

namespace muster {
namespace {

constexpr size_t kMaxWaits = 6;
constexpr size_t kMaxSuspects = 6;

// Such as "barrier() #12 in group \"train\"  train.py:88".
std::string DescribeCall(absl::string_view call,
                         std::optional<int64_t> sequence_number,
                         absl::string_view group, absl::string_view call_site) {
  return absl::StrCat(
      call,
      sequence_number.has_value() ? absl::StrCat(" #", *sequence_number) : "",
      " in group ", Quoted(group), call_site.empty() ? "" : "  ", call_site);
}

std::string CallOf(const Wait& wait) {
  return wait.work != nullptr         ? wait.work->signature()
         : wait.kind == Wait::kJoin   ? "join"
         : wait.kind == Wait::kCommit ? "commit"
                                      : "a work that failed";
}

void AddWait(const Wait& wait, const ProcessIndex& index,
             v1::WhyResponse& verdict) {
  const std::vector<int> waiters = index.RanksOf(wait.waiters);
  v1::WhyResponse::Wait& shown = *verdict.add_waits();
  shown.set_ranks(FormatRanks(waiters));
  shown.set_awaited(FormatRanks(index.RanksOf(wait.awaited)));
  shown.set_group(wait.group->name());
  shown.set_call(CallOf(wait));
  *shown.mutable_waited() = ToProto(wait.waited);
  std::optional<int64_t> sequence_number;
  if (wait.work != nullptr) {
    shown.set_sequence_number(
        sequence_number.emplace(wait.work->sequence_number()));
    shown.set_call_site(wait.work->call_site());
  }
  verdict.add_evidence(EvidenceLine(
      waiters, absl::StrCat("waited ", FormatElapsed(wait.waited), " for ",
                            shown.awaited(), " at ",
                            DescribeCall(shown.call(), sequence_number,
                                         shown.group(), shown.call_site()))));
}

std::string Describe(const v1::WhyResponse::Suspect& suspect) {
  if (!suspect.has_process()) return "has never joined";
  const v1::WorkRecord& work = suspect.last_work();
  return absl::StrCat(
      DescribeProcess(suspect.process()), suspect.state().empty() ? "" : ", ",
      suspect.state(),
      suspect.has_last_work()
          ? "; last work " + DescribeCall(work.signature(),
                                          work.sequence_number(), work.group(),
                                          work.context().call_site())
          : "; no work in the ledger");
}

}  // namespace

void AddWaits(const std::vector<const Wait*>& path, const ProcessIndex& index,
              v1::WhyResponse& verdict) {
  for (size_t i = 0; i < path.size(); ++i) {
    if (i == kMaxWaits - 1 && path.size() > kMaxWaits) {
      verdict.add_evidence(absl::StrCat(
          "and so on through ", path.size() - kMaxWaits, " more waits"));
      i = path.size() - 1;
    }
    AddWait(*path[i], index, verdict);
  }
}

void AddSuspects(const std::vector<int>& processes, const ProcessIndex& index,
                 const JobSnapshot& snapshot, absl::string_view state,
                 v1::WhyResponse& verdict) {
  const std::vector<int> ranks = index.RanksOf(processes);
  verdict.mutable_at_fault()->Assign(ranks.begin(), ranks.end());
  std::vector<int> shown = processes;
  std::sort(shown.begin(), shown.end(), [&](int a, int b) {
    return std::pair(index[a].rank, a) < std::pair(index[b].rank, b);
  });
  shown.erase(std::unique(shown.begin(), shown.end()), shown.end());
  const size_t count = shown.size();
  shown.resize(std::min(count, kMaxSuspects));
  for (const int position : shown) {
    const JobProcess& process = index[position];
    verdict.set_group(*process.top);
    v1::WhyResponse::Suspect& suspect = *verdict.add_suspects();
    suspect.set_rank(process.rank);
    suspect.set_state(process.state.empty() ? std::string(state)
                                            : process.state);
    if (process.worker != nullptr) suspect.set_worker(process.worker->name());
    if (process.info != nullptr) {
      *suspect.mutable_process() = *process.info;
      if (std::optional<v1::WorkRecord> work =
              snapshot.last_work(*process.top, process.rank))
        *suspect.mutable_last_work() = *std::move(work);
    }
    verdict.add_evidence(EvidenceLine({process.rank}, Describe(suspect)));
  }
  if (count > shown.size())
    verdict.add_evidence(
        absl::StrCat("and ", count - shown.size(), " more at fault"));
}

std::string RanksWithVerb(const std::vector<int>& ranks, const char* one,
                          const char* several) {
  return absl::StrCat(FormatRanks(ranks), " ",
                      ranks.size() == 1 ? one : several);
}

std::string DescribeAbsence(const std::vector<int>& ranks, const Wait& wait) {
  const std::string has = RanksWithVerb(ranks, "has", "have");
  const std::string group = "group " + Quoted(wait.group->name());
  if (wait.kind == Wait::kJoin) return absl::StrCat(has, " not joined ", group);
  if (wait.kind == Wait::kCommit)
    return absl::StrCat(has, " not voted in ", group);
  if (wait.kind == Wait::kFailure)
    return absl::StrCat(has, " made ", group, " fail");
  const std::string& signature = wait.work->signature();
  return absl::StrCat(
      has, wait.kind == Wait::kTransfer ? " not matched " : " not arrived at ",
      signature.substr(0, signature.find('(')), " #",
      wait.work->sequence_number(), " in ", group);
}

}  // namespace muster
