#include "core/diagnosis/model/call_sides.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace muster {

std::map<int64_t, std::vector<CallSide>> FindCallSides(
    const ProcessIndex::ActiveGeneration& live) {
  // The origins of calls count only where some rank has reordered its call.
  std::set<int64_t> reordered;
  for (const v1::RankStatus* rank : live.ranks) {
    if (rank != nullptr && rank->collective().reordered())
      reordered.insert(rank->collective().sequence_number());
  }
  std::map<int64_t, std::vector<CallSide>> found;
  std::map<std::tuple<int64_t, absl::string_view, uint64_t>, size_t> positions;
  for (const v1::RankStatus* rank : live.ranks) {
    if (rank == nullptr || !rank->has_collective()) continue;
    const v1::PendingCall& call = rank->collective();
    const int64_t number = call.sequence_number();
    std::vector<CallSide>& sides = found[number];
    const auto [position, is_new] = positions.try_emplace(
        {number, call.digest(),
         reordered.contains(number) ? call.origin_id() : 0},
        sides.size());
    if (is_new) sides.push_back({&call});
    sides[position->second].ranks.push_back(rank->rank());
  }
  for (auto& [number, sides] : found) {
    std::stable_sort(sides.begin(), sides.end(),
                     [](const CallSide& a, const CallSide& b) {
                       return a.ranks.size() > b.ranks.size();
                     });
  }
  return found;
}

bool IsAbsent(const v1::RankStatus& rank, int64_t sequence_number) {
  return rank.submitted() <= sequence_number && !rank.has_collective();
}

}  // namespace muster
