#ifndef MUSTER_SERVER_WORKER_STANDING_H_
#define MUSTER_SERVER_WORKER_STANDING_H_

#include <vector>

#include "core/dispatch/layout.h"
#include "muster/v1/workers.pb.h"
#include "server/worker/member.h"
#include "server/worker/transfers.h"
#include "server/worker/work_queue.h"

namespace muster {

// Where the local ranks of a generation stand, for a roll call. `members` is by
// local position, and null for one that has gone.
v1::Standing StandingOf(const v1::Generation& generation, const Layout& layout,
                        const std::vector<Member*>& members,
                        const WorkQueue& queue, const Transfers& transfers);

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_STANDING_H_
