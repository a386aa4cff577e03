#ifndef MUSTER_SERVER_WORKER_RANKS_GRPC_COLLECTIVES_SERVICE_H_
#define MUSTER_SERVER_WORKER_RANKS_GRPC_COLLECTIVES_SERVICE_H_

#include <memory>

#include "server/serving/rpc_server.h"

namespace muster {

class GrpcRankGateway;

// Creates the worker's Collectives service. The service checks each call with
// `authenticator`, and passes it through `gateway` to a gRPC rank.
NamedService MakeCollectivesService(std::shared_ptr<GrpcRankGateway> gateway,
                                    Authenticator authenticator);

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_GRPC_COLLECTIVES_SERVICE_H_
