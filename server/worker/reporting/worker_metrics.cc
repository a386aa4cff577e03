#include "server/worker/reporting/worker_metrics.h"

namespace muster {

Metrics ToMetrics(const WorkerFigures& figures) {
  Metrics metrics;
  metrics.Add("muster_worker_attached",
              "Whether the worker is attached to its coordinator.",
              figures.attached ? 1 : 0);
  metrics.Add("muster_worker_generations",
              "The number of live generations on the worker.",
              static_cast<double>(figures.generations));
  metrics.Add("muster_worker_ranks",
              "The number of ranks on the worker, counted once for each live "
              "generation.",
              static_cast<double>(figures.ranks));
  for (const auto& [op, totals] : figures.totals)
    metrics.AddTotals("muster_worker", totals, {{"operator", op}});
  return metrics;
}

}  // namespace muster
