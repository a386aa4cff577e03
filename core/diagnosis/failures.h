#ifndef MUSTER_CORE_DIAGNOSIS_FAILURES_H_
#define MUSTER_CORE_DIAGNOSIS_FAILURES_H_

#include <string>
#include <vector>

#include "core/diagnosis/job_snapshot.h"

namespace muster {

// A generation that has failed, or has not formed in time.
struct Failure {
  const GroupView* view;
  const v1::Fault* fault;
  absl::Time time;
  bool at_join;
};

// The failures that the job has not left behind, the earliest first. It has
// once a top group forms or gathers anew, or all the ranks of the failed
// generation that are alive have submitted works since.
std::vector<Failure> FindFailures(const JobSnapshot& snapshot);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_FAILURES_H_
