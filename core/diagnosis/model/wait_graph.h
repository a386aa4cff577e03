#ifndef MUSTER_CORE_DIAGNOSIS_MODEL_WAIT_GRAPH_H_
#define MUSTER_CORE_DIAGNOSIS_MODEL_WAIT_GRAPH_H_

#include <vector>

#include "core/diagnosis/model/waits.h"

namespace muster {

// A wait-for graph, which finds the processes that a set of waits finally leads
// to (the "roots").
//
// Both processes and waits are nodes. An edge leads from a process to each wait
// that it is in, and from a wait to each process that it is waiting for. So the
// graph's size is linear in the number of ranks, and not quadratic. All methods
// take linear time.
class WaitGraph {
 public:
  struct Roots {
    // The processes that are not waiting for any process.
    std::vector<int> absent;
    // The processes in a deadlock: every process that they wait for is in turn
    // waiting for them. If most processes of a deadlock are in the same wait,
    // only the others are listed.
    std::vector<int> deadlocked;
  };

  // `waits` must outlive the graph.
  WaitGraph(size_t processes, const std::vector<Wait>& waits);

  // Returns the roots that the waits of `processes` lead to. A process that is
  // not waiting is its own root.
  Roots RootsOf(const std::vector<int>& processes) const;
  // Returns the shortest chain of waits from a process in `from` to a process
  // in `to`. If these are the same process, the chain is a cycle.
  std::vector<const Wait*> Path(const std::vector<int>& from,
                                const std::vector<int>& to) const;

 private:
  using Edges = std::vector<std::vector<int>>;

  // Marks and returns the unmarked nodes that can be reached from `starts` over
  // `edges`, including the starts themselves.
  static std::vector<int> Flood(const Edges& edges,
                                const std::vector<int>& starts,
                                std::vector<bool>& marked);
  void BlameCycle(const std::vector<int>& nodes,
                  std::vector<int>& deadlocked) const;

  // The number of processes. They are the first nodes, and the waits follow.
  const int processes_;
  const std::vector<Wait>& waits_;
  Edges next_;
  Edges previous_;
};

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_MODEL_WAIT_GRAPH_H_
