#ifndef MUSTER_SERVER_COORDINATOR_STATE_LEDGER_TIMELINE_H_
#define MUSTER_SERVER_COORDINATOR_STATE_LEDGER_TIMELINE_H_

#include <set>

#include "muster/wire/v1/dashboard.pb.h"
#include "server/coordinator/state/ledger/work_records.h"

namespace muster {

// The latest collectives or transfers of a group's latest generation. Its ranks
// share at most 32 rows, but for those `singled_out` by their numbers in the
// top group.
wire::v1::Timeline MakeTimeline(const WorkRecords& records,
                                const v1::Group& group, bool transfers,
                                const std::set<int>& singled_out);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_LEDGER_TIMELINE_H_
