#include "core/diagnosis/engine.h"

#include <algorithm>
#include <functional>
#include <set>

#include "absl/strings/str_cat.h"
#include "core/base/process.h"
#include "core/base/proto_time.h"
#include "core/base/text.h"
#include "core/diagnosis/evidence.h"
#include "core/diagnosis/follow_waits.h"
#include "core/diagnosis/model/wait_graph.h"
#include "core/diagnosis/post_mortem.h"
#include "core/diagnosis/watched_waits.h"
#include "core/protocol/requests.h"

namespace muster {
namespace {

using Why = v1::WhyResponse;

bool IsLive(const GroupView& view) {
  return view.active() || view.joining.has_value();
}

// Returns the job's main group. This is the top group whose rank numbers name
// the processes in a verdict.
const GroupView& MainGroup(const JobSnapshot& snapshot) {
  const auto weight = [](const GroupView& view) {
    const v1::Generation& generation = view.group.generation();
    const int64_t start =
        absl::ToUnixMicros(FromProto(generation.start_time()));
    return std::tuple(view.is_top(), IsLive(view), !generation.peers().empty(),
                      IsLive(view) ? view.group.size() : 0,
                      IsLive(view) ? -start : start);
  };
  return *std::max_element(snapshot.groups.begin(), snapshot.groups.end(),
                           [&](const GroupView& a, const GroupView& b) {
                             return weight(a) < weight(b);
                           });
}

// The rules that decide the verdict on a job that has not failed.
class LiveJobRules {
 public:
  LiveJobRules(const JobSnapshot& snapshot, absl::Duration patience)
      : snapshot_(snapshot),
        patience_(patience),
        main_(MainGroup(snapshot)),
        index_(snapshot, main_.top()),
        waits_(FindWaits(snapshot, index_, patience)) {}

  Diagnosis Apply(absl::Duration watched) {
    const auto longest = std::max_element(
        waits_.stuck.begin(), waits_.stuck.end(),
        [](const Wait& a, const Wait& b) { return a.waited < b.waited; });
    if (longest != waits_.stuck.end()) first_ = &*longest;
    verdict_.set_group(main_.top());
    if (BlameSilent(Select(&JobProcess::silent)) || BlameDead())
      return {verdict_};
    if (!BlameUnfinished() && !BlameAwaited() && !BlameTooFewRanks() &&
        !BlameBrokenLinks() && !DeclareUnknown() && !DeclareIdle())
      DeclareHealthy();
    return {verdict_, waits_.longest_young >= watched ||
                          std::any_of(at_fault_.begin(), at_fault_.end(),
                                      [&](int process) {
                                        return waits_.young.contains(process);
                                      })};
  }

 private:
  template <typename Predicate>
  std::vector<int> Select(Predicate predicate) const {
    std::vector<int> processes;
    for (int process = 0; process < std::ssize(index_.processes()); ++process) {
      if (std::invoke(predicate, index_[process])) processes.push_back(process);
    }
    return processes;
  }

  bool Blame(std::vector<int> processes, Why::Verdict kind,
             const std::string& summary, absl::string_view state) {
    at_fault_ = std::move(processes);
    if (at_fault_.empty()) return false;
    verdict_.set_verdict(kind);
    verdict_.set_summary(summary);
    if (first_ != nullptr) {
      *verdict_.mutable_waited() = ToProto(first_->waited);
      AddWaits({first_}, index_, verdict_);
    }
    AddSuspects(at_fault_, index_, snapshot_, state, verdict_);
    return true;
  }

  bool BlameSilent(std::vector<int> silent) {
    std::erase_if(
        silent, [&](int process) { return index_[process].worker == nullptr; });
    std::set<std::string> workers;
    for (const int process : silent)
      workers.insert(index_[process].worker->name());
    return !silent.empty() &&
           Blame(silent, Why::DEAD,
                 absl::StrCat("worker ", Quoted(*workers.begin()),
                              workers.size() == 1
                                  ? " does"
                                  : absl::StrCat(" and ", workers.size() - 1,
                                                 " more do"),
                              " not answer: frozen, cut off or dead"),
                 "out of touch");
  }

  // A rank can be dead without a failure, if no work has needed that rank yet.
  bool BlameDead() {
    std::vector<int> dead;
    const auto& members = main_.group.generation().members();
    for (const v1::Member& member : members) {
      // FindWatchedFault() decides about the exits that a worker still
      // describes.
      if (const int process = index_.ProcessOf(main_.top(), member.rank());
          member.gone() && !member.finished() &&
          index_[process].watched == nullptr)
        dead.push_back(process);
    }
    if (std::ssize(dead) == members.size() ||
        main_.group.generation().has_fault() ||
        (!main_.active() && main_.joining.has_value() &&
         main_.joining->starts_anew))
      return false;
    verdict_.set_final(!dead.empty());
    return Blame(dead, Why::DEAD,
                 RanksWithVerb(index_.RanksOf(dead), "has", "have") +
                     " died, or exited without leaving",
                 "dead");
  }

  // The processes from which the waits are followed.
  std::vector<int> StoppedOrWaiting() const {
    std::vector<int> processes = Select(
        [](const JobProcess& process) { return process.state == kStopped; });
    for (const Wait& wait : waits_.stuck)
      processes.insert(processes.end(), wait.waiters.begin(),
                       wait.waiters.end());
    return processes;
  }

  // Removes the processes that are in a call at which all ranks have arrived.
  std::vector<int> WithoutUnfinished(std::vector<int> processes) const {
    absl::flat_hash_set<int> unfinished;
    for (const Wait& wait : waits_.unfinished)
      unfinished.insert(wait.waiters.begin(), wait.waiters.end());
    std::erase_if(processes,
                  [&](int process) { return unfinished.contains(process); });
    return processes;
  }

  // Applies if all waits lead to calls that no rank is missing from.
  bool BlameUnfinished() {
    if (waits_.unfinished.empty()) return false;
    const WaitGraph::Roots roots =
        WaitGraph(index_.processes().size(), waits_.stuck)
            .RootsOf(StoppedOrWaiting());
    if (!roots.deadlocked.empty() || !WithoutUnfinished(roots.absent).empty())
      return false;
    const Wait& longest =
        *std::ranges::max_element(waits_.unfinished, {}, &Wait::waited);
    at_fault_ = FindUnreachable(index_);
    const std::string& call = longest.work->signature();
    verdict_.set_verdict(Why::BROKEN);
    verdict_.set_summary(absl::StrCat(
        longest.kind == Wait::kTransfer ? "both" : "all",
        " ranks have arrived at ", call.substr(0, call.find('(')), " #",
        longest.work->sequence_number(), " in group ",
        Quoted(longest.group->name()),
        ", but it does not finish, so the fault is in the network",
        at_fault_.empty() ? " or a device"
                          : absl::StrCat(": TCP packets to or from ",
                                         FormatRanks(index_.RanksOf(at_fault_)),
                                         " are lost")));
    *verdict_.mutable_waited() = ToProto(longest.waited);
    AddWaits({&longest}, index_, verdict_);
    AddOtherWaits(waits_, {&longest}, at_fault_.size(), index_, verdict_);
    AddSuspects(at_fault_, index_, snapshot_, "", verdict_);
    return true;
  }

  bool BlameAwaited() {
    const std::vector<int> starts = StoppedOrWaiting();
    if (first_ == nullptr)
      return Blame(
          starts, Why::ABSENT,
          RanksWithVerb(index_.RanksOf(starts), "is", "are") + " stopped", "");
    Why followed = verdict_;
    const auto [roots, chain] =
        FollowWaits(waits_.stuck, starts, *first_, index_, followed);
    if (std::ranges::all_of(
            roots, [&](int process) { return index_[process].unseen; }) &&
        BlameSilent(roots))
      return true;
    verdict_ = std::move(followed);
    at_fault_ =
        verdict_.verdict() == Why::DEADLOCK ? roots : WithoutUnfinished(roots);
    verdict_.set_certain(verdict_.verdict() == Why::DEADLOCK &&
                         AreAllBlocked(waits_, index_));
    AddOtherWaits(waits_, chain, at_fault_.size(), index_, verdict_);
    AddSuspects(at_fault_, index_, snapshot_, "", verdict_);
    return true;
  }

  bool BlameTooFewRanks() {
    for (const GroupView& view : snapshot_.groups) {
      if (!view.joining.has_value() || view.joining->ranks_needed == 0 ||
          view.joining->waited < patience_)
        continue;
      verdict_.set_verdict(Why::ABSENT);
      verdict_.set_summary(absl::StrCat(
          "group ", Quoted(view.group.name()), " has waited ",
          FormatElapsed(view.joining->waited), " for ",
          view.joining->ranks_needed, " more of its ranks to join"));
      *verdict_.mutable_waited() = ToProto(view.joining->waited);
      return true;
    }
    return false;
  }

  bool BlameBrokenLinks() {
    return Blame(
        FindBrokenLinks(index_, patience_), Why::BROKEN,
        "all ranks have arrived, but their workers cannot reach each other",
        "");
  }

  std::string DescribeEnd() const {
    const auto& members = main_.group.generation().members();
    if (members.empty())
      return "no rank has joined the job, and none is waiting to join";
    return std::any_of(members.begin(), members.end(),
                       std::mem_fn(&v1::Member::finished))
               ? "the job has ended"
               : "the job has ended with no work pending, but its ranks were "
                 "killed or exited without leaving";
  }

  bool DeclareUnknown() {
    const auto has_only_met = [](const GroupView& view) {
      return view.group.name().starts_with(kMeetingPrefix) &&
             !view.joining.has_value();
    };
    std::vector<int> unseen = index_.RanksOf(Select(&JobProcess::unseen));
    for (const v1::Member& member : main_.group.generation().members()) {
      if (main_.watched() && !main_.active() && member.out_of_touch())
        unseen.push_back(member.rank());
    }
    if (!unseen.empty()) {
      verdict_.set_summary(
          absl::StrCat("Muster does not see ", FormatRanks(unseen),
                       "; a watched rank needs MUSTER_WATCH=1, and a worker "
                       "that is running"));
    } else if (std::ranges::all_of(snapshot_.groups, has_only_met)) {
      verdict_.set_summary(
          "the job uses Muster's store or rendezvous, but Muster does not see "
          "its collectives; to watch them, start the job with MUSTER_WATCH=1, "
          "and "
          "with MUSTER_WORKER set to a worker's socket");
    } else {
      return false;
    }
    verdict_.set_verdict(Why::UNKNOWN);
    return true;
  }

  bool DeclareIdle() {
    absl::Duration idle = absl::InfiniteDuration();
    for (const ProcessIndex::ActiveGeneration& live : index_.generations()) {
      for (const v1::RankStatus* rank : live.ranks) {
        if (live.view == &main_ &&
            (rank == nullptr || rank->left() || rank->watched().has_exit()))
          return false;
        if (rank == nullptr || rank->left()) continue;
        if (rank->has_collective()) return false;
        idle = std::min(idle, FromProto(rank->idle()));
      }
    }
    if (!main_.active() || idle < snapshot_.stall_time || !waits_.young.empty())
      return false;
    verdict_.set_verdict(Why::IDLE);
    verdict_.set_summary(absl::StrCat(
        "all ranks are alive, but none has called a collective for ",
        FormatElapsed(idle)));
    return true;
  }

  void DeclareHealthy() {
    verdict_.set_verdict(Why::HEALTHY);
    verdict_.set_final(
        std::none_of(snapshot_.groups.begin(), snapshot_.groups.end(), IsLive));
    verdict_.set_summary(verdict_.final() ? DescribeEnd()
                         : main_.active()
                             ? absl::StrCat("none of its ranks has waited ",
                                            absl::FormatDuration(patience_),
                                            " for another")
                             : "its ranks are joining");
    const GroupView* latest = nullptr;
    const auto fault_time = [](const GroupView* view) {
      return FromProto(view->group.generation().fault_time());
    };
    for (const GroupView& view : snapshot_.groups) {
      if (view.group.generation().has_fault() &&
          (latest == nullptr || fault_time(&view) > fault_time(latest)))
        latest = &view;
    }
    if (latest != nullptr)
      verdict_.add_evidence(absl::StrCat(
          "the job has continued since group ", Quoted(latest->group.name()),
          " failed: ", latest->group.generation().fault().cause()));
  }

  const JobSnapshot& snapshot_;
  const absl::Duration patience_;
  const GroupView& main_;
  ProcessIndex index_;
  const Waits waits_;
  // The longest wait, or null if no wait counts.
  const Wait* first_ = nullptr;
  std::vector<int> at_fault_;
  Why verdict_;
};

}  // namespace

Diagnosis DiagnoseJob(const JobSnapshot& snapshot, absl::Duration patience,
                      absl::Duration watched) {
  const std::vector<Failure> failures = FindFailures(snapshot);
  if (failures.empty()) return LiveJobRules(snapshot, patience).Apply(watched);
  Why verdict = PostMortem(failures[0], snapshot);
  for (const GroupView& view : snapshot.groups) {
    if (!view.is_top() || !view.joining.has_value() ||
        view.joining->waited < patience)
      continue;
    // The survivors of the failure are waiting to reform. If they are waiting
    // for a rank that was not at fault, that wait is the job's present problem.
    const std::vector<int>& absent = view.joining->absent;
    if (!std::includes(verdict.at_fault().begin(), verdict.at_fault().end(),
                       absent.begin(), absent.end())) {
      Diagnosis diagnosis = LiveJobRules(snapshot, patience).Apply(watched);
      diagnosis.verdict.add_evidence("before that, " + verdict.summary());
      return diagnosis;
    }
    verdict.set_final(false);
    *verdict.mutable_waited() = ToProto(view.joining->waited);
    verdict.add_evidence(absl::StrCat("the others have waited ",
                                      FormatElapsed(view.joining->waited),
                                      " for a replacement"));
    break;
  }
  return {verdict};
}

}  // namespace muster
