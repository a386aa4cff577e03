#include "tests/support/linearizability.h"

#include <algorithm>
#include <set>
#include <utility>

namespace muster {

// Searches the points that a linearization can reach. A point consists of the
// object's state, and the number of calls of each client that have been
// applied.
bool IsLinearizable(const std::vector<std::vector<Operation>>& clients) {
  using Point = std::pair<std::vector<size_t>, std::string>;
  std::vector<Point> open = {{std::vector<size_t>(clients.size()), ""}};
  std::set<Point> seen;
  while (!open.empty()) {
    const auto [done, state] = std::move(open.back());
    open.pop_back();
    absl::Time first_end = absl::InfiniteFuture();
    for (size_t i = 0; i < clients.size(); ++i) {
      if (done[i] < clients[i].size())
        first_end = std::min(first_end, clients[i][done[i]].end);
    }
    if (first_end == absl::InfiniteFuture()) return true;
    for (size_t i = 0; i < clients.size(); ++i) {
      if (done[i] == clients[i].size() || clients[i][done[i]].start > first_end)
        continue;
      std::optional<std::string> after = clients[i][done[i]].replay(state);
      if (!after.has_value()) continue;
      Point next = {done, *std::move(after)};
      ++next.first[i];
      if (seen.insert(next).second) open.push_back(std::move(next));
    }
  }
  return false;
}

}  // namespace muster
