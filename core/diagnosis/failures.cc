#include "core/diagnosis/failures.h"

#include <algorithm>
#include <map>

#include "core/base/proto_time.h"
#include "core/diagnosis/model/process_index.h"
#include "core/work/fault.h"

namespace muster {
namespace {

// Whether the program has handled the failure: a subgroup's work failed, and
// afterwards all its ranks submitted works in other generations. This uses the
// ledger, so it works even after the ranks have exited.
bool WasHandled(const Failure& failure, const JobSnapshot& snapshot) {
  const v1::Generation& generation = failure.view->group.generation();
  const v1::Fault::Kind kind = failure.fault->kind();
  return !failure.at_join && generation.has_top() &&
         (kind == v1::Fault::KIND_MISMATCH || kind == v1::Fault::KIND_TIMEOUT ||
          kind == v1::Fault::KIND_BAD_NUMBERS) &&
         std::all_of(generation.members().begin(), generation.members().end(),
                     [&](const v1::Member& member) {
                       const auto last = snapshot.last_work(failure.view->top(),
                                                            TopRank(member));
                       return last.has_value() &&
                              last->generation_id() != generation.id();
                     });
}

// Whether the ranks that the failure concerns have continued: at least one is
// alive, and each one that is alive has submitted a work since the failure.
bool HasRecovered(const Failure& failure, ProcessIndex& index,
                  const JobSnapshot& snapshot) {
  const v1::Generation& generation = failure.view->group.generation();
  std::vector<int> ranks;
  for (const v1::Member& member : generation.members())
    ranks.push_back(TopRank(member));
  if (failure.at_join)
    ranks.assign(failure.fault->at_fault().begin(),
                 failure.fault->at_fault().end());
  bool any_alive = false;
  for (const int rank : ranks) {
    const absl::Duration idle =
        index[index.ProcessOf(failure.view->top(), rank)].idle;
    if (idle == absl::InfiniteDuration()) continue;
    if (idle >= snapshot.now - failure.time) return false;
    // `idle` was measured a moment before `now`. So the work that failed can
    // seem to have been submitted after the failure, and must not count.
    const auto last = snapshot.last_work(failure.view->top(), rank);
    if (!failure.at_join && last.has_value() &&
        last->generation_id() == generation.id())
      return false;
    any_alive = true;
  }
  return any_alive;
}

}  // namespace

std::vector<Failure> FindFailures(const JobSnapshot& snapshot) {
  absl::Time fresh_start = absl::InfinitePast();
  std::vector<Failure> failures;
  for (const GroupView& view : snapshot.groups) {
    const v1::Generation& generation = view.group.generation();
    if (generation.has_fault())
      failures.push_back({&view, &generation.fault(),
                          FromProto(generation.fault_time()), false});
    if (view.join_failure.has_value() && !view.joining.has_value())
      failures.push_back(
          {&view, &view.join_failure->fault, view.join_failure->time, true});
    if (!view.is_top()) continue;
    fresh_start = std::max(
        {fresh_start, FromProto(generation.start_time()), view.rerun_time});
    if (view.joining.has_value() && view.joining->starts_anew)
      fresh_start = std::max(fresh_start, snapshot.now - view.joining->waited);
  }
  const bool has_ranks = !snapshot.statuses.empty();
  std::map<std::string, ProcessIndex> indexes;
  std::erase_if(failures, [&](const Failure& failure) {
    if (failure.time < fresh_start) return true;
    // The ranks of a watched group go on after a mismatch without noticing it.
    if (failure.view->watched()) return false;
    const std::string& top = failure.view->top();
    return (!has_ranks && WasHandled(failure, snapshot)) ||
           HasRecovered(failure,
                        indexes.try_emplace(top, snapshot, top).first->second,
                        snapshot);
  });
  std::stable_sort(
      failures.begin(), failures.end(),
      [](const Failure& a, const Failure& b) { return a.time < b.time; });
  return failures;
}

}  // namespace muster
