#include "core/diagnosis/model/wait_graph.h"

#include <algorithm>
#include <map>

namespace muster {

WaitGraph::WaitGraph(size_t processes, const std::vector<Wait>& waits)
    : processes_(static_cast<int>(processes)),
      waits_(waits),
      next_(processes + waits.size()),
      previous_(next_.size()) {
  const auto link = [&](int from, int to) {
    next_[from].push_back(to);
    previous_[to].push_back(from);
  };
  for (int node = processes_; const Wait& wait : waits) {
    for (const int process : wait.waiters) link(process, node);
    for (const int process : wait.awaited) link(node, process);
    ++node;
  }
}

std::vector<int> WaitGraph::Flood(const Edges& edges,
                                  const std::vector<int>& starts,
                                  std::vector<bool>& marked) {
  std::vector<int> found;
  const auto visit = [&](const std::vector<int>& nodes) {
    for (const int node : nodes) {
      if (!marked[node]) found.push_back(node);
      marked[node] = true;
    }
  };
  visit(starts);
  for (size_t done = 0; done < found.size();) visit(edges[found[done++]]);
  return found;
}

// The roots are the strongly connected components that no edge leaves. The
// first pass floods backwards from each node that is not flooded yet. Exactly
// one of these floods starts in each root component. Every other start has a
// path to a later start, so the second pass, in reverse order, skips it.
WaitGraph::Roots WaitGraph::RootsOf(const std::vector<int>& processes) const {
  std::vector<bool> reached(next_.size());
  std::vector<bool> flooded(next_.size());
  std::vector<int> starts;
  for (const int node : Flood(next_, processes, reached)) {
    if (!Flood(previous_, {node}, flooded).empty()) starts.push_back(node);
  }
  Roots roots;
  flooded.assign(next_.size(), false);
  reached.assign(next_.size(), false);
  std::reverse(starts.begin(), starts.end());
  for (const int start : starts) {
    if (Flood(previous_, {start}, flooded).empty()) continue;
    if (next_[start].empty()) {
      roots.absent.push_back(start);
    } else {
      BlameCycle(Flood(next_, {start}, reached), roots.deadlocked);
    }
  }
  std::sort(roots.absent.begin(), roots.absent.end());
  std::sort(roots.deadlocked.begin(), roots.deadlocked.end());
  return roots;
}

void WaitGraph::BlameCycle(const std::vector<int>& nodes,
                           std::vector<int>& deadlocked) const {
  std::map<int, std::vector<int>> by_wait;
  size_t size = 0;
  for (const int node : nodes) {
    if (node >= processes_) continue;
    by_wait[next_[node][0]].push_back(node);
    ++size;
  }
  for (const auto& [wait, side] : by_wait) {
    if (2 * side.size() <= size || side.size() == size)
      deadlocked.insert(deadlocked.end(), side.begin(), side.end());
  }
}

std::vector<const Wait*> WaitGraph::Path(const std::vector<int>& from,
                                         const std::vector<int>& to) const {
  constexpr int kUnseen = -1;
  const absl::flat_hash_set<int> goals(to.begin(), to.end());
  std::vector<int> before(next_.size(), kUnseen);
  std::vector<int> queue = from;
  for (const int process : from) before[process] = process;
  for (size_t done = 0; done < queue.size();) {
    const int node = queue[done++];
    for (const int next : next_[node]) {
      if (goals.contains(next)) {
        std::vector<const Wait*> path;
        for (int wait = node;; wait = before[before[wait]]) {
          path.push_back(&waits_[wait - processes_]);
          const int process = before[wait];
          if (before[process] == process) return {path.rbegin(), path.rend()};
        }
      }
      if (before[next] != kUnseen) continue;
      before[next] = node;
      queue.push_back(next);
    }
  }
  return {};
}

}  // namespace muster
