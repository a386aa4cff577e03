#ifndef MUSTER_SERVER_WORKER_RANKS_GRPC_REMOTE_CALL_H_
#define MUSTER_SERVER_WORKER_RANKS_GRPC_REMOTE_CALL_H_

#include "muster/v1/workers.pb.h"

namespace muster {

class GrpcRankGateway;

// Takes the worker's part in a Dispatch.Call: it joins as a guest, makes the
// call, and leaves. Blocks until then, at most a little longer than the
// errand's timeout.
v1::RemoteCallResult RunRemoteCall(GrpcRankGateway& gateway,
                                   const v1::RemoteCall& remote_call);

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_GRPC_REMOTE_CALL_H_
