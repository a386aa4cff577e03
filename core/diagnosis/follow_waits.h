#ifndef MUSTER_CORE_DIAGNOSIS_FOLLOW_WAITS_H_
#define MUSTER_CORE_DIAGNOSIS_FOLLOW_WAITS_H_

#include <vector>

#include "core/diagnosis/model/waits.h"

namespace muster {

struct FollowedWaits {
  // The processes at the roots.
  std::vector<int> at_fault;
  // The waits that the verdict shows.
  std::vector<const Wait*> chain;
};

// Follows the waits of the processes `starts` to their roots. Sets the
// verdict's kind, summary and waits. Unless there is a deadlock, the chain of
// waits that it shows begins with `first`, which must lead to one of the
// processes at fault.
FollowedWaits FollowWaits(const std::vector<Wait>& waits,
                          const std::vector<int>& starts, const Wait& first,
                          const ProcessIndex& index, v1::WhyResponse& verdict);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_FOLLOW_WAITS_H_
