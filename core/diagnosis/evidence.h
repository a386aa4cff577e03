#ifndef MUSTER_CORE_DIAGNOSIS_EVIDENCE_H_
#define MUSTER_CORE_DIAGNOSIS_EVIDENCE_H_

#include <string>
#include <utility>
#include <vector>

#include "core/diagnosis/waits.h"

namespace muster {

// These put parts of a verdict into its fields, and into its lines of evidence.

// Shows the waits that WaitGraph::Way has found.
void AddWaits(const std::vector<const Wait*>& way, const ProcessIndex& index,
              v1::WhyResponse& verdict);
// Puts the parties at fault, and shows the first few. `state` stands for one
// that is unknown.
void AddSuspects(const std::vector<int>& processes, const ProcessIndex& index,
                 const JobSnapshot& snapshot, absl::string_view state,
                 v1::WhyResponse& verdict);

// Such as "rank 5 has not arrived at allreduce #12 in group \"train\"".
std::string DescribeAbsence(const std::vector<int>& ranks, const Wait& wait);
// "rank 2 has" or "ranks 2-3 have".
std::string Subject(const std::vector<int>& ranks, const char* one,
                    const char* several);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_EVIDENCE_H_
