#ifndef MUSTER_CORE_DIAGNOSIS_FOLLOW_WAITS_H_
#define MUSTER_CORE_DIAGNOSIS_FOLLOW_WAITS_H_

#include <vector>

#include "core/diagnosis/model/waits.h"

namespace muster {

// Follows the waits of the processes `starts` to their roots, and returns the
// processes at fault. Sets the verdict's kind, summary and waits. Unless there
// is a deadlock, the chain of waits that it shows begins with `first`, which
// must lead to one of the processes at fault.
std::vector<int> FollowWaits(const std::vector<Wait>& waits,
                             const std::vector<int>& starts, const Wait& first,
                             const ProcessIndex& index,
                             v1::WhyResponse& verdict);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_FOLLOW_WAITS_H_
