#ifndef MUSTER_SERVER_COORDINATOR_SERVICES_H_
#define MUSTER_SERVER_COORDINATOR_SERVICES_H_

#include "server/serving/rpc_server.h"

namespace muster {

class Machines;

// The coordinator's gRPC services. Both arguments must outlive them.
NamedService MakeStoreService(Machines& machines, const Gate& gate);
NamedService MakeRendezvousService(Machines& machines, const Gate& gate);
NamedService MakeLedgerService(Machines& machines, const Gate& gate);
NamedService MakeDispatchService(Machines& machines, const Gate& gate);
NamedService MakeWorkersService(Machines& machines, const Gate& gate);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_SERVICES_H_
