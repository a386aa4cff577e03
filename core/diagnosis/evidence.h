#ifndef MUSTER_CORE_DIAGNOSIS_EVIDENCE_H_
#define MUSTER_CORE_DIAGNOSIS_EVIDENCE_H_

#include <string>
#include <utility>
#include <vector>

#include "core/diagnosis/model/call_sides.h"
#include "core/diagnosis/model/waits.h"

namespace muster {

// These functions fill in parts of a verdict: both its structured fields and
// its lines of evidence.

// Adds a chain of waits, as WaitGraph::Path() returns it. The middle of a long
// chain is left out.
void AddWaits(const std::vector<const Wait*>& path, const ProcessIndex& index,
              v1::WhyResponse& verdict);
// Accounts for the processes that are in `waits`, but in none of the waits that
// the verdict already shows, which are `shown`. It leaves room for the lines
// about `suspects` processes.
void AddOtherWaits(const Waits& waits, const std::vector<const Wait*>& shown,
                   size_t suspects, const ProcessIndex& index,
                   v1::WhyResponse& verdict);
// Marks `processes` as at fault, and describes the first few of them. `state`
// is shown for a process whose own state is unknown.
void AddSuspects(const std::vector<int>& processes, const ProcessIndex& index,
                 const JobSnapshot& snapshot, absl::string_view state,
                 v1::WhyResponse& verdict);

// Adds a line for each of the different calls of a collective.
void AddCallSides(const std::vector<CallSide>& sides,
                  const v1::Generation& generation, v1::Fault& fault);
// Returns the fault of a mismatch, which blames all but the largest side.
v1::Fault BlameMinority(const std::vector<CallSide>& sides,
                        const v1::Generation& generation,
                        absl::string_view cause);

// Such as "rank 5 has not arrived at allreduce #12 in group \"train\"".
std::string DescribeAbsence(const std::vector<int>& ranks, const Wait& wait);
// Returns the ranks with the matching verb, such as "rank 2 has" or "ranks 2-3
// have".
std::string RanksWithVerb(const std::vector<int>& ranks, const char* one,
                          const char* several);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_EVIDENCE_H_
