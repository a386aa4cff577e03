#ifndef MUSTER_SERVER_COORDINATOR_DASHBOARD_OVERVIEW_H_
#define MUSTER_SERVER_COORDINATOR_DASHBOARD_OVERVIEW_H_

#include <set>
#include <string>

#include "muster/wire/v1/dashboard.pb.h"
#include "server/coordinator/runtime/stall_detector.h"
#include "server/serving/metrics.h"

namespace muster {

// What the dashboard and Prometheus are shown of a coordinator. All are
// thread-safe.

// With the 100 jobs that matter most: the stuck, then the running, each the
// latest first. With `only_job`, it has nothing else.
wire::v1::Overview TakeOverview(Machines& machines,
                                const StallDetector& stall_detector,
                                const std::string& only_job = "");

// If the job has no such `group`, the timeline is that of its largest.
absl::StatusOr<wire::v1::JobPage> TakeJobPage(Machines& machines,
                                              const std::string& job,
                                              const std::string& group,
                                              bool transfers,
                                              const std::set<int>& singled_out);

// Only the jobs of the overview have series of their own.
void MeasureCoordinator(Machines& machines, const StallDetector& stall_detector,
                        Metrics& metrics);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_DASHBOARD_OVERVIEW_H_
