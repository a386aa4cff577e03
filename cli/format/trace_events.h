#ifndef MUSTER_CLI_FORMAT_TRACE_EVENTS_H_
#define MUSTER_CLI_FORMAT_TRACE_EVENTS_H_

#include <vector>

#include "absl/time/time.h"
#include "muster/v1/ledger.pb.h"
#include "muster/wire/v1/trace.pb.h"

namespace muster {

// Converts works from the ledger to a trace for Perfetto. Each rank appears as
// a process, with one track for each of its groups, or several tracks if works
// overlap. The workers' clocks are aligned using the start times of the
// collectives that they share. Pending works are shown as lasting until `now`.
wire::v1::Trace MakeTrace(std::vector<v1::WorkRecord> works, absl::Time now);

}  // namespace muster

#endif  // MUSTER_CLI_FORMAT_TRACE_EVENTS_H_
