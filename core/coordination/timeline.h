#ifndef MUSTER_CORE_COORDINATION_TIMELINE_H_
#define MUSTER_CORE_COORDINATION_TIMELINE_H_

#include <set>

#include "core/coordination/work_records.h"
#include "muster/wire/v1/dashboard.pb.h"

namespace muster {

// The latest collectives or transfers of a group's latest generation. Its ranks
// share at most 32 rows, but for those `singled_out` by their numbers in the
// top group.
wire::v1::Timeline MakeTimeline(const WorkRecords& records,
                                const v1::Group& group, bool transfers,
                                const std::set<int>& singled_out);

}  // namespace muster

#endif  // MUSTER_CORE_COORDINATION_TIMELINE_H_
