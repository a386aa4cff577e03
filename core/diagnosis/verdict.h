#ifndef MUSTER_CORE_DIAGNOSIS_VERDICT_H_
#define MUSTER_CORE_DIAGNOSIS_VERDICT_H_

#include "core/diagnosis/job_snapshot.h"

namespace muster {

struct Diagnosis {
  v1::WhyResponse verdict;
  // Waits that have not yet lasted could change it, so look again.
  bool premature = false;
};

// Answers Ledger.Why for a job that has been `watched` for so long. It takes
// the first that applies of: a failure, a silent worker, a dead rank, waits and
// stopped ranks, an elastic group that is too small, and workers that do not
// hear each other.
Diagnosis Judge(const JobSnapshot& snapshot, absl::Duration patience,
                absl::Duration watched);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_VERDICT_H_
