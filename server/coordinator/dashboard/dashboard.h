#ifndef MUSTER_SERVER_COORDINATOR_DASHBOARD_DASHBOARD_H_
#define MUSTER_SERVER_COORDINATOR_DASHBOARD_DASHBOARD_H_

#include <vector>

#include "server/coordinator/runtime/stall_detector.h"
#include "server/serving/http_server.h"

namespace muster {

// The dashboard's files, and routes that pass what its page asks to `answer`.
std::vector<Route> DashboardRoutes(const decltype(Route::get)& answer);

// A token of one job is shown that job alone, and no workers.
absl::StatusOr<std::string> AnswerPage(Machines& machines,
                                       StallDetector& stall_detector,
                                       const HttpRequest& request);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_DASHBOARD_DASHBOARD_H_
