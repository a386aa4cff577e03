#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/proto_time.h"
#include "core/diagnosis/engine.h"
#include "core/diagnosis/evidence.h"
#include "core/work/fault.h"

namespace muster {

namespace {

using WatchedExit = v1::WatchedStatus::Exit;

// How long the other ranks get to arrive at a disputed collective, or to show
// what made the backend fail.
constexpr absl::Duration kEvidenceTime = absl::Milliseconds(800);
// The backend of another rank can notice a death slightly before its worker
// does.
constexpr absl::Duration kDeathNoticeTime = absl::Milliseconds(100);

WatchedFault FaultIn(const v1::Group& group, v1::Fault fault) {
  v1::GenerationFault news;
  news.set_job(group.job());
  news.set_group(group.name());
  news.set_generation_id(group.generation().id());
  *news.mutable_fault() = std::move(fault);
  return {std::move(news)};
}

WatchedFault SettleDispute(const ProcessIndex::ActiveGeneration& live,
                           const ProcessIndex& index,
                           const JobSnapshot& snapshot) {
  const v1::Dispute& dispute = snapshot.dispute->dispute;
  // The ranks as they were at the disputed collective.
  std::vector<v1::RankStatus> past(live.ranks.size());
  ProcessIndex::ActiveGeneration then = {live.view};
  bool complete = true;
  bool some_forgot = false;
  for (size_t rank = 0; rank < live.ranks.size(); ++rank) {
    const v1::WatchedStatus* process = index[live.processes[rank]].watched;
    if (live.ranks[rank] == nullptr ||
        !live.ranks[rank]->watched().has_disputed()) {
      complete = complete && process != nullptr && process->has_exit();
    } else if (!live.ranks[rank]->watched().disputed().digest().empty()) {
      past[rank].set_rank(static_cast<int>(rank));
      *past[rank].mutable_collective() = live.ranks[rank]->watched().disputed();
      then.ranks.push_back(&past[rank]);
    } else {
      some_forgot = true;
    }
  }
  if (!snapshot.dispute->asked ||
      (!complete && snapshot.now < snapshot.dispute->since + kEvidenceTime))
    return {.premature = true};

  constexpr char kCause[] =
      "the ranks disagree, so the backend hangs or gives wrong results";
  const v1::Generation& generation = live.view->group.generation();
  const std::vector<CallSide> sides =
      FindCallSides(then)[dispute.sequence_number()];
  // A rank has taken back a call that its backend refused.
  if (sides.size() < 2 && !some_forgot)
    return {.premature = true, .dispute_is_void = true};
  v1::Fault fault = BlameMinority(sides, generation, kCause);
  if (sides.size() < 2) {
    std::vector<int> ranks;
    for (const int rank : dispute.ranks()) {
      if (rank >= 0 && rank < generation.members_size())
        ranks.push_back(TopRank(generation.members(rank)));
    }
    fault = MakeFault(v1::Fault::KIND_MISMATCH, ranks, kCause);
    AddEvidence(fault, ranks,
                "made different calls, which are no longer on record");
  }
  fault.set_sequence_number(dispute.sequence_number());
  return FaultIn(live.view->group, std::move(fault));
}

// Returns the rank that exited first in one of these ways, or null.
const v1::RankStatus* FirstToExit(
    const ProcessIndex::ActiveGeneration& world,
    std::initializer_list<WatchedExit::Kind> kinds) {
  const v1::RankStatus* first = nullptr;
  for (const v1::RankStatus* rank : world.ranks) {
    if (rank != nullptr &&
        std::ranges::count(kinds, rank->watched().exit().kind()) > 0 &&
        (first == nullptr || FromProto(rank->watched().exit().ago()) >
                                 FromProto(first->watched().exit().ago())))
      first = rank;
  }
  return first;
}

v1::Fault BlameExit(const v1::RankStatus& rank) {
  const WatchedExit& exit = rank.watched().exit();
  return MakeFault(v1::Fault::KIND_DEAD, {rank.rank()},
                   exit.kind() == WatchedExit::KIND_KILLED
                       ? "a rank was killed, or has crashed"
                   : exit.kind() == WatchedExit::KIND_FAILED
                       ? "a rank exited with " + exit.error()
                       : "a rank exited after an exception: " + exit.error());
}

// A call that has failed still shows as pending, so the waits lead to whatever
// made it fail.
v1::Fault ExplainBackendError(const v1::RankStatus& victim,
                              const JobSnapshot& snapshot) {
  using Why = v1::WhyResponse;
  const Why verdict =
      DiagnoseJob(snapshot, kEvidenceTime / 2, absl::ZeroDuration()).verdict;
  if (verdict.waits().empty()) return BlameExit(victim);
  v1::Fault fault =
      MakeFault(verdict.verdict() == Why::BROKEN ? v1::Fault::KIND_BROKEN
                : verdict.verdict() == Why::DEAD ? v1::Fault::KIND_DEAD
                                                 : v1::Fault::KIND_TIMEOUT,
                {verdict.at_fault().begin(), verdict.at_fault().end()},
                "the backend gave up, since " + verdict.summary());
  fault.set_deadlock(verdict.verdict() == Why::DEADLOCK);
  *fault.mutable_evidence() = verdict.evidence();
  fault.add_evidence(EvidenceLine(
      {victim.rank()}, "exited after " + victim.watched().exit().error()));
  return fault;
}

bool ShowsDifferentCalls(const ProcessIndex::ActiveGeneration& live) {
  return live.view->watched() &&
         std::ranges::any_of(FindCallSides(live), [](const auto& entry) {
           return entry.second.size() > 1;
         });
}

WatchedFault ExplainExits(const ProcessIndex::ActiveGeneration& world,
                          const ProcessIndex& index,
                          const JobSnapshot& snapshot) {
  const auto ago = [](const v1::RankStatus* rank) {
    return FromProto(rank->watched().exit().ago());
  };
  const v1::RankStatus* victim =
      FirstToExit(world, {WatchedExit::KIND_BACKEND_ERROR});
  const v1::RankStatus* dead =
      FirstToExit(world, {WatchedExit::KIND_EXCEPTION, WatchedExit::KIND_FAILED,
                          WatchedExit::KIND_KILLED});
  // Once one rank has exited, the launcher kills the others.
  if (dead != nullptr && victim != nullptr &&
      ago(dead) + kDeathNoticeTime < ago(victim))
    dead = FirstToExit(world, {WatchedExit::KIND_EXCEPTION});
  // A mismatch can crash an innocent rank before the ledger has heard of it.
  if (dead != nullptr && ago(dead) < kEvidenceTime &&
      std::ranges::any_of(index.generations(), ShowsDifferentCalls))
    return {.premature = true};
  if (dead != nullptr) return FaultIn(world.view->group, BlameExit(*dead));
  if (victim == nullptr) return {};
  if (ago(victim) < kEvidenceTime) return {.premature = true};
  return FaultIn(world.view->group, ExplainBackendError(*victim, snapshot));
}

}  // namespace

WatchedFault FindWatchedFault(const JobSnapshot& snapshot) {
  const GroupView* top = nullptr;
  for (const GroupView& view : snapshot.groups) {
    if (!view.watched()) continue;
    if (view.group.generation().has_fault()) return {};
    if (view.is_top() && view.active()) top = &view;
  }
  if (top == nullptr) return {};
  const ProcessIndex index(snapshot, top->group.name());
  const auto& generations = index.generations();
  for (const ProcessIndex::ActiveGeneration& live : generations) {
    if (snapshot.dispute.has_value() &&
        snapshot.dispute->dispute.generation_id() ==
            live.view->group.generation().id())
      return SettleDispute(live, index, snapshot);
  }
  // Its group is over a limit, or is of an earlier run.
  if (snapshot.dispute.has_value())
    return {.premature = true, .dispute_is_void = true};
  return ExplainExits(*std::ranges::find(generations, top,
                                         &ProcessIndex::ActiveGeneration::view),
                      index, snapshot);
}

}  // namespace muster
