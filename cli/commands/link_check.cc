#include "cli/commands/link_check.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"

namespace muster {
namespace {

// Smaller differences can be caused by the OS scheduler, and are ignored.
constexpr absl::Duration kNoise = absl::Microseconds(500);

std::set<std::string> WorkersOf(const std::vector<PairResult>& pairs) {
  std::set<std::string> workers;
  for (const PairResult& pair : pairs)
    workers.insert({pair.first, pair.second});
  return workers;
}

}  // namespace

std::vector<PairResult> ChoosePairs(const std::vector<std::string>& workers) {
  const size_t count = workers.size();
  std::vector<PairResult> pairs;
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = i + 1; j < (count <= 8 ? count : i + 3); ++j)
      pairs.push_back({workers[i], workers[j % count]});
  }
  return pairs;
}

std::map<std::string, std::string> FindUnreachable(
    const std::vector<PairResult>& pairs) {
  std::map<std::string, std::string> cut_off;
  for (const PairResult& pair : pairs)
    cut_off.insert({{pair.first, pair.error}, {pair.second, pair.error}});
  for (const PairResult& pair : pairs) {
    if (!pair.reachable) continue;
    cut_off.erase(pair.first);
    cut_off.erase(pair.second);
  }
  return cut_off;
}

std::map<std::string, std::string> FindSlow(
    const std::vector<PairResult>& pairs, int factor) {
  std::map<std::string, std::string> slow;
  for (const std::string& worker : WorkersOf(pairs)) {
    for (const auto time : {&PairResult::transfer_time, &PairResult::latency}) {
      absl::Duration best = absl::InfiniteDuration();
      std::vector<absl::Duration> others;
      for (const PairResult& pair : pairs) {
        if (!pair.error.empty()) continue;
        if (pair.first == worker || pair.second == worker) {
          best = std::min(best, pair.*time);
        } else {
          others.push_back(pair.*time);
        }
      }
      if (others.empty() || best == absl::InfiniteDuration()) continue;
      const auto median = others.begin() + (std::ssize(others) - 1) / 2;
      std::nth_element(others.begin(), median, others.end());
      if (best < factor * *median || best < *median + kNoise) continue;
      slow.try_emplace(
          worker, absl::StrCat(
                      time == &PairResult::latency ? "a small" : "a large",
                      " allreduce with it takes at least ", FormatElapsed(best),
                      ", but the median between other workers is ",
                      FormatElapsed(*median)));
    }
  }
  return slow;
}

}  // namespace muster
