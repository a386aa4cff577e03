#ifndef MUSTER_CLI_COMMANDS_LINK_CHECK_H_
#define MUSTER_CLI_COMMANDS_LINK_CHECK_H_

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace muster {

// Chooses the pairs of workers that `muster check` measures, and finds
// unreachable and slow workers from the results.

struct PairResult {
  std::string first;
  std::string second;
  // Empty if the measurement succeeded.
  std::string error;
  // Whether the small allreduce succeeded, even if the large one failed.
  bool reachable = false;
  // The durations of an allreduce of 8 bytes, and of a large allreduce.
  absl::Duration latency;
  absl::Duration transfer_time;
};

// Returns the pairs to measure. With up to 8 workers, these are all pairs. With
// more, each worker is paired with the next two in a ring.
std::vector<PairResult> ChoosePairs(const std::vector<std::string>& workers);

// Returns the workers that have no reachable pair, each with the error of its
// first pair.
std::map<std::string, std::string> FindUnreachable(
    const std::vector<PairResult>& pairs);

// Returns the slow workers, each with a text that gives the measurements. A
// worker is slow if its fastest pair takes at least `factor` times the median
// of the pairs that do not include it. This needs at least three workers.
std::map<std::string, std::string> FindSlow(
    const std::vector<PairResult>& pairs, int factor);

}  // namespace muster

#endif  // MUSTER_CLI_COMMANDS_LINK_CHECK_H_
