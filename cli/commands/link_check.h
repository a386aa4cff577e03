#ifndef MUSTER_CLI_COMMANDS_LINK_CHECK_H_
#define MUSTER_CLI_COMMANDS_LINK_CHECK_H_

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace muster {

// What `muster check` makes of its measurements between pairs of workers.

struct PairResult {
  std::string first;
  std::string second;
  // Empty if the measurement succeeded.
  std::string error;
  // Whether at least the small allreduce did.
  bool reachable = false;
  // Of an allreduce of 8 bytes, and of a large one.
  absl::Duration latency;
  absl::Duration transfer_time;
};

// All pairs of up to 8 workers. Of more, each with the next two in a ring.
std::vector<PairResult> ChoosePairs(const std::vector<std::string>& workers);

// The workers none of whose pairs is reachable, each with the first error.
std::map<std::string, std::string> FindCutOff(
    const std::vector<PairResult>& pairs);

// The workers whose best pair takes `factor` times as long as the median of the
// pairs without them, each with the figures. That needs three workers.
std::map<std::string, std::string> FindSlow(
    const std::vector<PairResult>& pairs, int factor);

}  // namespace muster

#endif  // MUSTER_CLI_COMMANDS_LINK_CHECK_H_
