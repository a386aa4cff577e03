#ifndef MUSTER_SERVER_COORDINATOR_DASHBOARD_DASHBOARD_H_
#define MUSTER_SERVER_COORDINATOR_DASHBOARD_DASHBOARD_H_

#include <vector>

#include "server/coordinator/runtime/stall_detector.h"
#include "server/serving/http_server.h"

namespace muster {

// Returns the dashboard's HTTP routes: its static files, and the API routes,
// which pass the page's requests to `answer`.
std::vector<Route> DashboardRoutes(const decltype(Route::get)& answer);

// Answers an API request of the dashboard with JSON. A caller whose token is
// limited to one job sees only that job, and no workers.
absl::StatusOr<std::string> AnswerPage(Machines& machines,
                                       StallDetector& stall_detector,
                                       const HttpRequest& request);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_DASHBOARD_DASHBOARD_H_
