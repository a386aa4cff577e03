#ifndef MUSTER_CORE_DIAGNOSIS_WAIT_GRAPH_H_
#define MUSTER_CORE_DIAGNOSIS_WAIT_GRAPH_H_

#include <vector>

#include "core/diagnosis/waits.h"

namespace muster {

// Follows waits to their roots. An edge leads from a party to each wait that it
// is in, and from a wait to each party that it is for, so the graph grows with
// the ranks and not with their square. All here takes linear time.
class WaitGraph {
 public:
  struct Roots {
    // They wait for nobody.
    std::vector<int> absent;
    // They are in a knot: all whom they wait for wait for them in turn. If most
    // of a knot's parties wait at one place, only the others.
    std::vector<int> deadlocked;
  };

  // `waits` must outlive the graph.
  WaitGraph(size_t processes, const std::vector<Wait>& waits);

  // Where the waits of these parties, or else they themselves, end.
  Roots RootsOf(const std::vector<int>& processes) const;
  // The fewest waits that lead from one of `from` to one of `to`, which may be
  // the same.
  std::vector<const Wait*> Path(const std::vector<int>& from,
                                const std::vector<int>& to) const;

 private:
  using Edges = std::vector<std::vector<int>>;

  // Marks and returns the unmarked nodes that `edges` lead to, and the starts.
  static std::vector<int> Flood(const Edges& edges,
                                const std::vector<int>& starts,
                                std::vector<bool>& marked);
  void BlameCycle(const std::vector<int>& nodes,
                  std::vector<int>& deadlocked) const;

  // The parties are the first nodes, and the waits follow.
  const int processes_;
  const std::vector<Wait>& waits_;
  Edges next_;
  Edges previous_;
};

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_WAIT_GRAPH_H_
