#ifndef MUSTER_CORE_DIAGNOSIS_FOLLOW_H_
#define MUSTER_CORE_DIAGNOSIS_FOLLOW_H_

#include <vector>

#include "core/diagnosis/waits.h"

namespace muster {

// Sets the verdict, its summary and its waits to where the waits of `starts`
// lead, and returns the parties at fault. The story begins with `first`, which
// must lead to some of them.
std::vector<int> FollowWaits(const std::vector<Wait>& waits,
                             const std::vector<int>& starts, const Wait& first,
                             const ProcessIndex& index,
                             v1::WhyResponse& verdict);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_FOLLOW_H_
