#ifndef MUSTER_CORE_DIAGNOSIS_FAILURES_H_
#define MUSTER_CORE_DIAGNOSIS_FAILURES_H_

#include <string>
#include <vector>

#include "core/diagnosis/model/job_snapshot.h"

namespace muster {

// A generation that has failed, or has not formed in time.
struct Failure {
  const GroupView* view;
  const v1::Fault* fault;
  absl::Time time;
  bool at_join;
};

// Returns the failures that the job has not recovered from, the earliest first.
// A job has recovered from a failure if one of its top groups has formed or has
// started over since then. It has also recovered if every surviving rank of the
// failed generation has submitted a work since then.
std::vector<Failure> FindFailures(const JobSnapshot& snapshot);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_FAILURES_H_
