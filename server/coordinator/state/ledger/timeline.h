#ifndef MUSTER_SERVER_COORDINATOR_STATE_LEDGER_TIMELINE_H_
#define MUSTER_SERVER_COORDINATOR_STATE_LEDGER_TIMELINE_H_

#include <set>

#include "muster/wire/v1/dashboard.pb.h"
#include "server/coordinator/state/ledger/work_records.h"

namespace muster {

// Builds the dashboard's timeline from the most recent collectives or transfers
// of a group's latest generation. The ranks are combined into at most 32 rows.
// In addition, each rank in `singled_out` gets its own row. `singled_out` uses
// the rank numbers of the top group.
wire::v1::Timeline MakeTimeline(const WorkRecords& records,
                                const v1::Group& group, bool transfers,
                                const std::set<int>& singled_out);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_LEDGER_TIMELINE_H_
