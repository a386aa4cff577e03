#ifndef MUSTER_SERVER_COORDINATOR_DASHBOARD_OVERVIEW_H_
#define MUSTER_SERVER_COORDINATOR_DASHBOARD_OVERVIEW_H_

#include <set>
#include <string>

#include "muster/wire/v1/dashboard.pb.h"
#include "server/coordinator/runtime/stall_detector.h"
#include "server/serving/metrics.h"

namespace muster {

// These functions collect the data that a coordinator shows on its dashboard
// and to Prometheus. They are thread-safe.

// Lists the workers and up to 100 jobs. Stuck jobs come first, then running
// jobs, and within each state the newest job comes first. If `only_job` is set,
// the overview contains only that job, and no workers.
wire::v1::Overview TakeOverview(Machines& machines,
                                const StallDetector& stall_detector,
                                const std::string& only_job = "");

// Returns the data for one job's page. If the job has no group named `group`,
// the timeline shows the job's largest group.
absl::StatusOr<wire::v1::JobPage> TakeJobPage(Machines& machines,
                                              const std::string& job,
                                              const std::string& group,
                                              bool transfers,
                                              const std::set<int>& singled_out);

// Adds the coordinator's metrics. Only the jobs that are in the overview get
// their own time series.
void MeasureCoordinator(Machines& machines, const StallDetector& stall_detector,
                        Metrics& metrics);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_DASHBOARD_OVERVIEW_H_
