#include "core/diagnosis/verdict.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "core/base/process.h"
#include "core/base/proto_time.h"
#include "core/base/text.h"
#include "core/diagnosis/evidence.h"
#include "core/diagnosis/failures.h"
#include "core/diagnosis/wait_graph.h"
#include "core/work/fault.h"

namespace muster {
namespace {

using Why = v1::WhyResponse;

Why::Verdict VerdictOf(const v1::Fault& fault) {
  switch (fault.kind()) {
    case v1::Fault::KIND_MISMATCH:
      return Why::MISMATCH;
    case v1::Fault::KIND_TIMEOUT:
    case v1::Fault::KIND_LEFT:
      return fault.deadlock() ? Why::DEADLOCK : Why::ABSENT;
    case v1::Fault::KIND_DEAD:
      return Why::DEAD;
    case v1::Fault::KIND_ABORTED:
      return Why::ABORTED;
    case v1::Fault::KIND_BAD_NUMBERS:
      return Why::BAD_NUMBERS;
    default:
      return Why::BROKEN;
  }
}

bool IsLive(const GroupView& view) {
  return view.active() || view.joining.has_value();
}

// The top group whose ranks the job's processes are called by.
const GroupView& MainGroup(const Situation& situation) {
  const auto weight = [](const GroupView& view) {
    const v1::Generation& generation = view.group.generation();
    const int64_t start =
        absl::ToUnixMicros(FromProto(generation.start_time()));
    return std::tuple(view.is_top(), IsLive(view), !generation.peers().empty(),
                      IsLive(view) ? view.group.size() : 0,
                      IsLive(view) ? -start : start);
  };
  return *std::max_element(situation.groups.begin(), situation.groups.end(),
                           [&](const GroupView& a, const GroupView& b) {
                             return weight(a) < weight(b);
                           });
}

std::vector<int> PartiesOf(const v1::Fault& fault, const std::string& top,
                           Census& census) {
  std::vector<int> parties;
  for (const int rank : fault.at_fault())
    parties.push_back(census.PartyOf(top, rank));
  return parties;
}

Why OnFailure(const Failure& failure, const Situation& situation) {
  const v1::Fault& fault = *failure.fault;
  const v1::Group& group = failure.view->group;
  Why verdict;
  verdict.set_verdict(VerdictOf(fault));
  verdict.set_final(true);
  verdict.set_summary(absl::StrCat(
      failure.at_join ? "joining group " : "group ", Quoted(group.name()),
      failure.at_join
          ? ""
          : absl::StrCat(" (generation ", group.generation().number(), ")"),
      " failed",
      fault.has_sequence_number()
          ? absl::StrCat(" at #", fault.sequence_number())
          : "",
      group.generation().has_fault_time() || failure.at_join
          ? absl::StrCat(", ",
                         absl::FormatDuration(absl::Ceil(
                             situation.now - failure.time, absl::Seconds(1))),
                         " ago")
          : "",
      ": ", fault.cause()));
  Census census(situation, failure.view->top());
  AddSuspects(PartiesOf(fault, failure.view->top(), census), census, situation,
              fault.kind() == v1::Fault::KIND_DEAD ? "dead" : "", verdict);
  // What a timeout has said of its suspects, it knew better.
  auto suspects = std::move(*verdict.mutable_evidence());
  verdict.clear_evidence();
  if (fault.kind() == v1::Fault::KIND_TIMEOUT && !fault.evidence().empty())
    suspects.Clear();
  for (const std::string& line : fault.evidence()) {
    if (std::none_of(suspects.begin(), suspects.end(),
                     [&](const std::string& fuller) {
                       return absl::StartsWith(fuller, line);
                     }))
      verdict.add_evidence(line);
  }
  verdict.mutable_evidence()->MergeFrom(suspects);
  return verdict;
}

// Says where the waits of `starts` lead. `first` is the wait that the story
// begins with. Returns the parties at fault.
std::vector<int> Follow(const std::vector<Wait>& waits,
                        const std::vector<int>& starts, const Wait& first,
                        const Census& census, Why& verdict) {
  const WaitGraph graph(census.parties().size(), waits);
  WaitGraph::Roots roots = graph.RootsOf(starts);
  *verdict.mutable_waited() = ToProto(first.waited);
  if (!roots.entangled.empty()) {
    const auto cycle = graph.Way({roots.entangled[0]}, {roots.entangled[0]});
    verdict.set_verdict(Why::DEADLOCK);
    verdict.set_summary(cycle.size() == 1 && cycle[0]->waiters.size() == 1
                            ? "a rank waits for itself"
                            : "the ranks wait for each other");
    AddWaits(cycle, census, verdict);
    roots.absent.insert(roots.absent.end(), roots.entangled.begin(),
                        roots.entangled.end());
    return roots.absent;
  }
  const auto is_root = [&](int party) {
    return std::binary_search(roots.absent.begin(), roots.absent.end(), party);
  };
  // Rather the way through one who is held up, whom the reader would suspect.
  std::vector<int> held_up = first.awaited;
  std::erase_if(held_up, is_root);
  auto way = graph.Way(held_up, roots.absent);
  way.insert(way.begin(), &first);
  AddWaits(way, census, verdict);
  std::vector<int> late = way.back()->awaited;
  std::erase_if(late, std::not_fn(is_root));
  const bool stopped = std::all_of(late.begin(), late.end(), [&](int party) {
    return census[party].state == kStopped;
  });
  verdict.set_verdict(Why::ABSENT);
  verdict.set_summary(
      stopped ? Subject(census.RanksOf(late), "is", "are") + " stopped"
              : DescribeAbsence(census.RanksOf(late), *way.back()));
  return roots.absent;
}

// The verdict on a job without a failure.
class LiveJudge {
 public:
  LiveJudge(const Situation& situation, absl::Duration patience)
      : situation_(situation),
        patience_(patience),
        main_(MainGroup(situation)),
        census_(situation, main_.top()),
        waits_(FindWaits(situation, census_, patience)) {}

  Judgement Judge(absl::Duration watched) {
    const auto longest = std::max_element(
        waits_.stuck.begin(), waits_.stuck.end(),
        [](const Wait& a, const Wait& b) { return a.waited < b.waited; });
    if (longest != waits_.stuck.end()) first_ = &*longest;
    verdict_.set_group(main_.top());
    if (BlameSilent() || BlameDead()) return {verdict_};
    if (!BlameAwaited() && !BlameLack() && !BlameDeaf()) Acquit();
    return {verdict_,
            waits_.longest_young >= watched ||
                std::any_of(at_fault_.begin(), at_fault_.end(), [&](int party) {
                  return waits_.young.contains(party);
                })};
  }

 private:
  template <typename Predicate>
  std::vector<int> Select(Predicate predicate) const {
    std::vector<int> parties;
    for (int party = 0; party < std::ssize(census_.parties()); ++party) {
      if (predicate(census_[party])) parties.push_back(party);
    }
    return parties;
  }

  bool Blame(std::vector<int> parties, Why::Verdict kind,
             const std::string& summary, absl::string_view state) {
    at_fault_ = std::move(parties);
    if (at_fault_.empty()) return false;
    verdict_.set_verdict(kind);
    verdict_.set_summary(summary);
    if (first_ != nullptr) {
      *verdict_.mutable_waited() = ToProto(first_->waited);
      AddWaits({first_}, census_, verdict_);
    }
    AddSuspects(at_fault_, census_, situation_, state, verdict_);
    return true;
  }

  bool BlameSilent() {
    const std::vector<int> silent = Select([](const Party& party) {
      return party.silent && party.worker != nullptr;
    });
    std::set<std::string> workers;
    for (const int party : silent)
      workers.insert(census_[party].worker->name());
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

  // No work may have needed them yet.
  bool BlameDead() {
    std::vector<int> dead;
    const auto& members = main_.group.generation().members();
    for (const v1::Member& member : members) {
      if (member.gone() && !member.finished())
        dead.push_back(census_.PartyOf(main_.top(), member.rank()));
    }
    if (std::ssize(dead) == members.size() ||
        main_.group.generation().has_fault() ||
        (!main_.active() && main_.joining.has_value() &&
         main_.joining->starts_anew))
      return false;
    verdict_.set_final(!dead.empty());
    return Blame(dead, Why::DEAD,
                 Subject(census_.RanksOf(dead), "has", "have") +
                     " died, or exited without leaving",
                 "dead");
  }

  bool BlameAwaited() {
    std::vector<int> starts =
        Select([](const Party& party) { return party.state == kStopped; });
    if (first_ == nullptr)
      return Blame(starts, Why::ABSENT,
                   Subject(census_.RanksOf(starts), "is", "are") + " stopped",
                   "");
    for (const Wait& wait : waits_.stuck)
      starts.insert(starts.end(), wait.waiters.begin(), wait.waiters.end());
    at_fault_ = Follow(waits_.stuck, starts, *first_, census_, verdict_);
    AddSuspects(at_fault_, census_, situation_, "", verdict_);
    return true;
  }

  bool BlameLack() {
    for (const GroupView& view : situation_.groups) {
      if (!view.joining.has_value() || view.joining->lacking == 0 ||
          view.joining->waited < patience_)
        continue;
      verdict_.set_verdict(Why::ABSENT);
      verdict_.set_summary(
          absl::StrCat("group ", Quoted(view.group.name()), " has waited ",
                       FormatElapsed(view.joining->waited), " for ",
                       view.joining->lacking, " more to join"));
      *verdict_.mutable_waited() = ToProto(view.joining->waited);
      return true;
    }
    return false;
  }

  bool BlameDeaf() {
    return Blame(
        FindDeafWorkers(census_, patience_), Why::BROKEN,
        "all ranks have arrived, but their workers do not hear each other", "");
  }

  void Acquit() {
    verdict_.set_verdict(Why::HEALTHY);
    verdict_.set_final(std::none_of(situation_.groups.begin(),
                                    situation_.groups.end(), IsLive));
    verdict_.set_summary(
        verdict_.final()
            ? "no rank is in any of its groups, and none has failed"
        : main_.active()
            ? absl::StrCat("none of its ranks has waited ",
                           absl::FormatDuration(patience_), " for another")
            : "its ranks are joining");
    const GroupView* latest = nullptr;
    const auto fault_time = [](const GroupView* view) {
      return FromProto(view->group.generation().fault_time());
    };
    for (const GroupView& view : situation_.groups) {
      if (view.group.generation().has_fault() &&
          (latest == nullptr || fault_time(&view) > fault_time(latest)))
        latest = &view;
    }
    if (latest != nullptr)
      verdict_.add_evidence(absl::StrCat(
          "it has gone on since group ", Quoted(latest->group.name()),
          " failed: ", latest->group.generation().fault().cause()));
  }

  const Situation& situation_;
  const absl::Duration patience_;
  const GroupView& main_;
  Census census_;
  const Waits waits_;
  // The longest.
  const Wait* first_ = nullptr;
  std::vector<int> at_fault_;
  Why verdict_;
};

// The victims of a failure are held up by its culprits.
Wait AsWait(const Failure& failure, Census& census, absl::Time now) {
  const v1::Fault& fault = *failure.fault;
  Wait wait = {Wait::kFailure,
               &failure.view->group,
               nullptr,
               now - failure.time,
               {},
               PartiesOf(fault, failure.view->top(), census)};
  for (const v1::Member& member : failure.view->group.generation().members()) {
    const int party = census.PartyOf(failure.view->top(), TopRank(member));
    if (census[party].idle >= wait.waited &&
        (fault.deadlock() ||
         !std::binary_search(fault.at_fault().begin(), fault.at_fault().end(),
                             TopRank(member))))
      wait.waiters.push_back(party);
  }
  return wait;
}

}  // namespace

Judgement Judge(const Situation& situation, absl::Duration patience,
                absl::Duration watched) {
  const std::vector<Failure> failures = FindFailures(situation);
  return failures.empty() ? LiveJudge(situation, patience).Judge(watched)
                          : Judgement{OnFailure(failures[0], situation)};
}

v1::Fault Explain(const v1::Overdue& overdue, const Situation& situation) {
  v1::Fault fault = overdue.fault().fault();
  const auto view = std::find_if(
      situation.groups.begin(), situation.groups.end(),
      [&](const GroupView& each) {
        return each.group.generation().id() == overdue.fault().generation_id();
      });
  if (view == situation.groups.end() || !view->active()) return fault;
  Census census(situation, view->top());
  const std::vector<int> suspects = PartiesOf(fault, view->top(), census);
  std::vector<Wait> waits =
      FindWaits(situation, census,
                std::min(absl::Seconds(1), FromProto(overdue.timeout()) / 2))
          .stuck;
  for (const Failure& failure : FindFailures(situation)) {
    if (!failure.at_join && !failure.fault->at_fault().empty())
      waits.push_back(AsWait(failure, census, situation.now));
  }
  const auto first =
      std::find_if(waits.begin(), waits.end(), [&](const Wait& wait) {
        return wait.group == &view->group && wait.work != nullptr &&
               !suspects.empty() &&
               std::count(wait.awaited.begin(), wait.awaited.end(),
                          suspects[0]) > 0;
      });
  if (first == waits.end()) return fault;
  Why verdict;
  const std::vector<int> roots =
      Follow(waits, suspects, *first, census, verdict);
  // The error could not name a rank of another top group.
  if (std::any_of(roots.begin(), roots.end(),
                  [&](int party) { return *census[party].top != view->top(); }))
    return fault;
  AddSuspects(roots, census, situation, "", verdict);
  fault.set_deadlock(verdict.verdict() == Why::DEADLOCK);
  if (fault.deadlock() || verdict.waits_size() > 1)
    absl::StrAppend(fault.mutable_cause(), ", since ", verdict.summary());
  *fault.mutable_at_fault() = verdict.at_fault();
  *fault.mutable_evidence() = verdict.evidence();
  return fault;
}

v1::WhyResponse InHindsight(const v1::WhyResponse& stall,
                            const v1::WhyResponse& end) {
  const bool same_culprit =
      !end.at_fault().empty() && stall.verdict() != Why::DEADLOCK &&
      std::includes(stall.at_fault().begin(), stall.at_fault().end(),
                    end.at_fault().begin(), end.at_fault().end());
  if (same_culprit || end.verdict() == Why::MISMATCH ||
      end.verdict() == Why::DEADLOCK || end.verdict() == Why::BAD_NUMBERS)
    return end;
  Why verdict = stall;
  verdict.set_final(true);
  verdict.add_evidence(end.verdict() == Why::HEALTHY ? "then its ranks went"
                                                     : "then " + end.summary());
  return verdict;
}

}  // namespace muster
