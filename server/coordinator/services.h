#ifndef MUSTER_SERVER_COORDINATOR_SERVICES_H_
#define MUSTER_SERVER_COORDINATOR_SERVICES_H_

#include "server/serving/rpc_server.h"

namespace muster {

class Examiner;
class Machines;

// The coordinator's gRPC services. The arguments must outlive them.
NamedService MakeStoreService(Machines& machines, const Gate& gate);
NamedService MakeRendezvousService(Machines& machines, const Gate& gate);
NamedService MakeLedgerService(Machines& machines, Examiner& examiner,
                               const Gate& gate);
NamedService MakeDispatchService(Machines& machines, const Gate& gate);
NamedService MakeWorkersService(Machines& machines, Examiner& examiner,
                                const Gate& gate);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_SERVICES_H_
