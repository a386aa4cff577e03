#ifndef MUSTER_CORE_PROTOCOL_REPORTS_H_
#define MUSTER_CORE_PROTOCOL_REPORTS_H_

#include <algorithm>
#include <cmath>

#include "absl/time/time.h"
#include "muster/v1/workers.pb.h"

// What a worker and the coordinator both need to know about reports.
namespace muster {

inline constexpr absl::Duration kRateMemory = absl::Seconds(10);

// What a work of this age counts for in a v1::RateStats.
inline double WeightAt(absl::Duration age) {
  return std::exp(-absl::FDivDuration(age, kRateMemory));
}

inline constexpr absl::Duration kLeastReportInterval = absl::Milliseconds(100);

// How often a worker reports on a generation, in a cluster of so many. That
// gives the coordinator the load of 16 workers, for as long as rates can still
// follow.
inline absl::Duration ReportInterval(size_t workers) {
  return std::clamp(workers * kLeastReportInterval / 16, kLeastReportInterval,
                    kRateMemory / 2);
}

// Adds the counts and the times of `more` to `sum`.
void AddTotals(const v1::WorkTotals& more, v1::WorkTotals& sum);

// The generation of the top group of `group`, which may be its own.
v1::Parent TopOf(const v1::Group& group);

}  // namespace muster

#endif  // MUSTER_CORE_PROTOCOL_REPORTS_H_
