#ifndef MUSTER_SERVER_WORKER_GENERATION_ASSIGNMENT_H_
#define MUSTER_SERVER_WORKER_GENERATION_ASSIGNMENT_H_

#include "core/ops/layout.h"
#include "core/transport/handshake.h"
#include "muster/v1/workers.pb.h"

namespace muster {

// These functions convert the coordinator's record of a generation into the
// structures that a worker uses. `self` is the worker's index among the
// generation's peers.

Layout LayoutOf(const v1::Generation& generation, int self);
PeerDirectory DirectoryOf(const v1::AttachResponse::Assignment& assignment,
                          int self);
v1::Seat SeatOf(const v1::Group& group, const Layout& layout, int rank);

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_GENERATION_ASSIGNMENT_H_
