#ifndef MUSTER_CORE_DIAGNOSIS_POST_MORTEM_H_
#define MUSTER_CORE_DIAGNOSIS_POST_MORTEM_H_

#include "core/diagnosis/failures.h"

namespace muster {

// Returns the verdict on a job that has failed. It contains the job's error,
// and what is known about the ranks at fault.
v1::WhyResponse PostMortem(const Failure& failure, const JobSnapshot& snapshot);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_POST_MORTEM_H_
