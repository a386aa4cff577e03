#ifndef MUSTER_CORE_DIAGNOSIS_VERDICT_H_
#define MUSTER_CORE_DIAGNOSIS_VERDICT_H_

#include <optional>

#include "core/diagnosis/situation.h"

namespace muster {

struct Judgement {
  v1::WhyResponse verdict;
  // Waits that have not yet lasted could change it, so look again.
  bool premature = false;
};

// Answers Ledger.Why for a job that has been `watched` for so long. It takes
// the first that applies of: a failure, a silent worker, a dead rank, waits and
// stopped ranks, an elastic group that is too small, and workers that do not
// hear each other.
Judgement Judge(const Situation& situation, absl::Duration patience,
                absl::Duration watched);

// The fault of a timeout, with the blame moved to where the waits of the absent
// lead, and the evidence of Judge(). As it came if that adds nothing.
v1::Fault Explain(const v1::Overdue& overdue, const Situation& situation);

// A job that is killed for being stuck fails for the rank that happens to die
// first. This is the verdict on a job that was in `stall` until its `end`.
v1::WhyResponse InHindsight(const v1::WhyResponse& stall,
                            const v1::WhyResponse& end);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_VERDICT_H_
