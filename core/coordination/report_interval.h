#ifndef MUSTER_CORE_COORDINATION_REPORT_INTERVAL_H_
#define MUSTER_CORE_COORDINATION_REPORT_INTERVAL_H_

#include <algorithm>

#include "absl/time/time.h"
#include "core/coordination/pace.h"

namespace muster {

inline constexpr absl::Duration kLeastReportInterval = absl::Milliseconds(100);

// How often a worker reports on a generation, in a cluster of so many. That
// gives the coordinator the load of 16 workers, for as long as rates can still
// follow.
inline absl::Duration ReportInterval(size_t workers) {
  return std::clamp(workers * kLeastReportInterval / 16, kLeastReportInterval,
                    kPaceMemory / 2);
}

}  // namespace muster

#endif  // MUSTER_CORE_COORDINATION_REPORT_INTERVAL_H_
