#ifndef MUSTER_SERVER_COORDINATOR_DASHBOARD_H_
#define MUSTER_SERVER_COORDINATOR_DASHBOARD_H_

#include <vector>

#include "server/coordinator/examiner.h"
#include "server/serving/http_server.h"

namespace muster {

// The dashboard's files, and what its page asks for. Both arguments must
// outlive the routes.
std::vector<Route> DashboardRoutes(Machines& machines, Examiner& examiner);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_DASHBOARD_H_
