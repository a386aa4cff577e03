#include "muster/v1/rendezvous.grpc.pb.h"
#include "server/coordinator/services/machine_service.h"
#include "server/coordinator/services/services.h"

namespace muster {
namespace {

class RendezvousService final
    : public MachineService<v1::Rendezvous, RendezvousMachine> {
 public:
  using MachineService::MachineService;

  MUSTER_SERVE(CreateGroup)
  MUSTER_SERVE(JoinGroup)
  MUSTER_SERVE(LeaveGroup)
  MUSTER_SERVE(PollGroup)
  MUSTER_SERVE(Commit)
  MUSTER_SERVE(GetGroup)
  MUSTER_SERVE(ListGroups)
  MUSTER_SERVE(UpdateGroupOptions)
  MUSTER_SERVE(AbortGroup)
  MUSTER_SERVE(DeleteGroup)
  MUSTER_SERVE(ListWorkers)
};

}  // namespace

NamedService MakeRendezvousService(Machines& machines,
                                   const Authenticator& authenticator) {
  return {v1::Rendezvous::service_full_name(),
          std::make_shared<RendezvousService>(machines, authenticator)};
}

}  // namespace muster
