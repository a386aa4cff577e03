#ifndef MUSTER_CORE_OPS_LAYOUT_H_
#define MUSTER_CORE_OPS_LAYOUT_H_

#include <algorithm>
#include <cstddef>
#include <vector>

namespace muster {

// Which worker serves which ranks in a generation.
struct Layout {
  int size() const { return static_cast<int>(worker_of_rank.size()); }
  int workers() const { return static_cast<int>(ranks_of_worker.size()); }
  const std::vector<int>& local_ranks() const { return ranks_of_worker[self]; }
  bool IsLocal(int rank) const { return worker_of_rank[rank] == self; }
  // The position of a local rank among the local ones.
  size_t LocalIndex(int rank) const {
    return std::lower_bound(local_ranks().begin(), local_ranks().end(), rank) -
           local_ranks().begin();
  }

  // Converts a rank to its number in the top group, which errors use.
  int Top(int rank) const { return top_ranks.empty() ? rank : top_ranks[rank]; }
  std::vector<int> Top(std::vector<int> ranks) const {
    for (int& rank : ranks) rank = Top(rank);
    return ranks;
  }

  std::vector<int> worker_of_rank;
  // The ranks of each worker, in ascending order.
  std::vector<std::vector<int>> ranks_of_worker;
  // This worker's index, which is its rank in Gloo.
  int self = 0;
  // The number of each rank in the top group. May be empty if this group is the
  // top group.
  std::vector<int> top_ranks;
};

}  // namespace muster

#endif  // MUSTER_CORE_OPS_LAYOUT_H_
