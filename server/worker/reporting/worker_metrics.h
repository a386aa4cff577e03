#ifndef MUSTER_SERVER_WORKER_REPORTING_WORKER_METRICS_H_
#define MUSTER_SERVER_WORKER_REPORTING_WORKER_METRICS_H_

#include <map>
#include <string>

#include "server/serving/metrics.h"

namespace muster {

// The values that a worker exports as Prometheus metrics.
struct WorkerFigures {
  bool attached;
  int64_t generations;
  int64_t ranks = 0;
  // By operator, since the worker started.
  std::map<std::string, v1::WorkTotals> totals;
};

Metrics ToMetrics(const WorkerFigures& figures);

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_REPORTING_WORKER_METRICS_H_
