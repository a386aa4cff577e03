#ifndef MUSTER_SERVER_WORKER_GENERATION_GENERATION_STATUS_H_
#define MUSTER_SERVER_WORKER_GENERATION_GENERATION_STATUS_H_

#include <vector>

#include "core/ops/layout.h"
#include "muster/v1/workers.pb.h"
#include "server/worker/collectives/work_queue.h"
#include "server/worker/ranks/rank_connection.h"
#include "server/worker/transfers/transfers.h"

namespace muster {

// Where the local ranks of a generation stand, for a roll call. `members` is by
// local position, and null for one that has gone.
v1::GenerationStatus GenerationStatusOf(
    const v1::Generation& generation, const Layout& layout,
    const std::vector<RankConnection*>& members, const WorkQueue& queue,
    const Transfers& transfers);

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_GENERATION_GENERATION_STATUS_H_
