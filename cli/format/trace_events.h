#ifndef MUSTER_CLI_FORMAT_TRACE_EVENTS_H_
#define MUSTER_CLI_FORMAT_TRACE_EVENTS_H_

#include <vector>

#include "absl/time/time.h"
#include "muster/v1/ledger.pb.h"
#include "muster/wire/v1/trace.pb.h"

namespace muster {

// A process for each rank, with a track for each of its groups, or several
// where works overlap. Each worker's clock is set by when the collectives
// started that it shares with others. Pending works last until `now`.
wire::v1::Trace MakeTrace(std::vector<v1::WorkRecord> works, absl::Time now);

}  // namespace muster

#endif  // MUSTER_CLI_FORMAT_TRACE_EVENTS_H_
