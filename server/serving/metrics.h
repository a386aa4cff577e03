#ifndef MUSTER_SERVER_SERVING_METRICS_H_
#define MUSTER_SERVER_SERVING_METRICS_H_

#include <string>
#include <utility>
#include <vector>

#include "muster/v1/ledger.pb.h"
#include "prometheus/metric_family.h"

namespace muster {

// Collects a server's metrics for one Prometheus scrape.
class Metrics {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  // Adds a sample. A metric whose name ends in "_total" is a counter, and any
  // other is a gauge.
  void Add(const std::string& name, const std::string& help, double value,
           Labels labels = {});
  // Adds counters for the number of works, their bytes and their times, under
  // names that start with `prefix`.
  void AddTotals(const std::string& prefix, const v1::WorkTotals& totals,
                 const Labels& labels);
  std::string ToText() const;

 private:
  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_SERVING_METRICS_H_
