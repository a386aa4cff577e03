#ifndef MUSTER_CORE_DIAGNOSIS_TIMEOUTS_H_
#define MUSTER_CORE_DIAGNOSIS_TIMEOUTS_H_

#include "core/diagnosis/job_snapshot.h"

namespace muster {

// The fault of a timeout, with the blame moved to where the waits of the absent
// lead, and the evidence of a verdict. As it came if they cannot be followed.
v1::Fault Explain(const v1::Overdue& overdue, const JobSnapshot& snapshot);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_TIMEOUTS_H_
