#ifndef MUSTER_SERVER_WORKER_COLLECTIVES_SERVICE_H_
#define MUSTER_SERVER_WORKER_COLLECTIVES_SERVICE_H_

#include <memory>

#include "server/serving/rpc_server.h"

namespace muster {

class Reception;

NamedService MakeCollectivesService(std::shared_ptr<Reception> reception,
                                    Gate gate);

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_COLLECTIVES_SERVICE_H_
