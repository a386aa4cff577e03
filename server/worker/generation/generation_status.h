#ifndef MUSTER_SERVER_WORKER_GENERATION_GENERATION_STATUS_H_
#define MUSTER_SERVER_WORKER_GENERATION_GENERATION_STATUS_H_

#include <cstdint>
#include <vector>

#include "core/ops/layout.h"
#include "muster/v1/rank_status.pb.h"
#include "muster/v1/rendezvous.pb.h"
#include "server/worker/collectives/executor.h"
#include "server/worker/ranks/rank_connection.h"
#include "server/worker/transfers/transfers.h"

namespace muster {

// Describes what the local ranks of a generation are doing, with their calls
// for the collective at `sequence_number`. `members` has one entry for each
// local rank, which is null if that rank has gone.
v1::GenerationStatus StatusOf(const v1::Generation& generation,
                              const Layout& layout,
                              const std::vector<RankConnection*>& members,
                              const Executor& executor,
                              const Transfers& transfers,
                              int64_t sequence_number);

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_GENERATION_GENERATION_STATUS_H_
