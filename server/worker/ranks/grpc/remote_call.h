#ifndef MUSTER_SERVER_WORKER_RANKS_GRPC_REMOTE_CALL_H_
#define MUSTER_SERVER_WORKER_RANKS_GRPC_REMOTE_CALL_H_

#include "muster/v1/workers.pb.h"

namespace muster {

class GrpcRankGateway;

// Runs this worker's part of a Dispatch.Call: it joins the group as a gRPC
// rank, makes the call, and leaves. Blocks until that is done, which takes at
// most slightly longer than the timeout of `remote_call`.
v1::RemoteCallResult RunRemoteCall(GrpcRankGateway& gateway,
                                   const v1::RemoteCall& remote_call);

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_GRPC_REMOTE_CALL_H_
