#include "core/diagnosis/engine.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/proto_time.h"
#include "core/diagnosis/evidence.h"
#include "core/diagnosis/failures.h"
#include "core/diagnosis/follow_waits.h"
#include "core/work/fault.h"

namespace muster {
namespace {

using Why = v1::WhyResponse;

// Turns a failure into a wait, in which the failure's victims wait for the
// ranks at fault.
Wait AsWait(const Failure& failure, ProcessIndex& index, absl::Time now) {
  const v1::Fault& fault = *failure.fault;
  Wait wait = {Wait::kFailure,
               &failure.view->group,
               nullptr,
               now - failure.time,
               {},
               index.ProcessesOf(failure.view->top(), fault.at_fault())};
  for (const v1::Member& member : failure.view->group.generation().members()) {
    const int process = index.ProcessOf(failure.view->top(), TopRank(member));
    if (index[process].idle >= wait.waited &&
        (fault.deadlock() ||
         !std::binary_search(fault.at_fault().begin(), fault.at_fault().end(),
                             TopRank(member))))
      wait.waiters.push_back(process);
  }
  return wait;
}

}  // namespace

v1::Fault FindRootCause(const v1::Overdue& overdue,
                        const JobSnapshot& snapshot) {
  v1::Fault fault = overdue.fault().fault();
  const auto view = std::find_if(snapshot.groups.begin(), snapshot.groups.end(),
                                 [&](const GroupView& each) {
                                   return each.group.generation().id() ==
                                          overdue.fault().generation_id();
                                 });
  if (view == snapshot.groups.end() || !view->active()) return fault;
  ProcessIndex index(snapshot, view->top());
  const std::vector<int> suspects =
      index.ProcessesOf(view->top(), fault.at_fault());
  std::vector<Wait> waits =
      FindWaits(snapshot, index,
                std::min(absl::Seconds(1), FromProto(overdue.timeout()) / 2))
          .stuck;
  for (const Failure& failure : FindFailures(snapshot)) {
    if (!failure.at_join && !failure.fault->at_fault().empty())
      waits.push_back(AsWait(failure, index, snapshot.now));
  }
  const auto first =
      std::find_if(waits.begin(), waits.end(), [&](const Wait& wait) {
        if (wait.work == nullptr || suspects.empty()) return false;
        if (overdue.held_back())
          return std::ranges::count(wait.waiters, suspects[0]) > 0;
        return wait.group == &view->group &&
               std::ranges::count(wait.awaited, suspects[0]) > 0;
      });
  if (first == waits.end()) return fault;
  Why verdict;
  const std::vector<int> roots =
      FollowWaits(waits, suspects, *first, index, verdict).at_fault;
  // Keep the worker's fault in two cases. An error cannot name a rank of
  // another top group, and a rank whose worker does not answer may be healthy.
  if (std::any_of(roots.begin(), roots.end(), [&](int process) {
        return *index[process].top != view->top() || index[process].silent;
      }))
    return fault;
  AddSuspects(roots, index, snapshot, "", verdict);
  fault.set_deadlock(verdict.verdict() == Why::DEADLOCK);
  if (fault.deadlock() || verdict.waits_size() > 1 || overdue.held_back())
    absl::StrAppend(fault.mutable_cause(), ", since ", verdict.summary());
  *fault.mutable_at_fault() = verdict.at_fault();
  *fault.mutable_evidence() = verdict.evidence();
  return fault;
}

}  // namespace muster
