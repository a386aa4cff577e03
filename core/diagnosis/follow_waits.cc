#include "core/diagnosis/follow_waits.h"

#include <algorithm>

#include "core/base/process.h"
#include "core/base/proto_time.h"
#include "core/diagnosis/evidence.h"
#include "core/diagnosis/model/wait_graph.h"

namespace muster {

using Why = v1::WhyResponse;

FollowedWaits FollowWaits(const std::vector<Wait>& waits,
                          const std::vector<int>& starts, const Wait& first,
                          const ProcessIndex& index, Why& verdict) {
  const WaitGraph graph(index.processes().size(), waits);
  WaitGraph::Roots roots = graph.RootsOf(starts);
  *verdict.mutable_waited() = ToProto(first.waited);
  if (!roots.deadlocked.empty()) {
    const auto cycle = graph.Path({roots.deadlocked[0]}, {roots.deadlocked[0]});
    verdict.set_verdict(Why::DEADLOCK);
    verdict.set_summary(
        cycle.size() == 1 && cycle[0]->waiters.size() == 1
            ? "a rank waits for itself"
        : cycle.size() == 1 && cycle[0]->kind == Wait::kStore
            ? "all ranks wait for a key that none of them has set"
            : "the ranks wait for each other");
    AddWaits(cycle, index, verdict);
    roots.absent.insert(roots.absent.end(), roots.deadlocked.begin(),
                        roots.deadlocked.end());
    return {roots.absent, cycle};
  }
  const auto is_root = [&](int process) {
    return std::binary_search(roots.absent.begin(), roots.absent.end(),
                              process);
  };
  // Prefer a chain through a process that is itself waiting. The reader would
  // otherwise suspect that process.
  std::vector<int> held_up = first.awaited;
  std::erase_if(held_up, is_root);
  auto path = graph.Path(held_up, roots.absent);
  path.insert(path.begin(), &first);
  AddWaits(path, index, verdict);
  std::vector<int> late = path.back()->awaited;
  std::erase_if(late, std::not_fn(is_root));
  const bool stopped = std::all_of(late.begin(), late.end(), [&](int process) {
    return index[process].state == kStopped;
  });
  verdict.set_verdict(Why::ABSENT);
  verdict.set_summary(
      stopped ? RanksWithVerb(index.RanksOf(late), "is", "are") + " stopped"
              : DescribeAbsence(index.RanksOf(late), *path.back()));
  return {roots.absent, path};
}

}  // namespace muster
