#include "server/serving/metrics.h"

#include <algorithm>

#include "core/base/proto_time.h"
#include "prometheus/text_serializer.h"

namespace muster {

void Metrics::Add(const std::string& name, const std::string& help,
                  double value, Labels labels) {
  auto family =
      std::find_if(families_.begin(), families_.end(),
                   [&](const auto& each) { return each.name == name; });
  if (family == families_.end())
    family = families_.insert(
        family, {name, help,
                 name.ends_with("_total") ? prometheus::MetricType::Counter
                                          : prometheus::MetricType::Gauge});
  family->metric.push_back({std::move(labels), {value}, {value}});
}

void Metrics::AddTotals(const std::string& prefix, const v1::WorkTotals& totals,
                        const Labels& labels) {
  Add(prefix + "_works_total", "Works that succeeded, counted for each rank.",
      static_cast<double>(totals.succeeded()), labels);
  Add(prefix + "_failed_works_total", "Works that failed.",
      static_cast<double>(totals.failed()), labels);
  Add(prefix + "_work_bytes_total",
      "The size of the tensors of the works that succeeded.",
      static_cast<double>(totals.bytes()), labels);
  Add(prefix + "_waited_seconds_total",
      "How long the works that succeeded waited for other ranks.",
      absl::ToDoubleSeconds(FromProto(totals.waited())), labels);
  Add(prefix + "_ran_seconds_total", "How long the works that succeeded ran.",
      absl::ToDoubleSeconds(FromProto(totals.ran())), labels);
}

std::string Metrics::ToText() const {
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(families_);
}

}  // namespace muster
