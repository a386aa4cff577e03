#include "muster/v1/dispatch.grpc.pb.h"
#include "server/coordinator/services/machine_service.h"
#include "server/coordinator/services/services.h"

namespace muster {
namespace {

class DispatchService final
    : public MachineService<v1::Dispatch, DispatchMachine> {
 public:
  using MachineService::MachineService;

  MUSTER_SERVE(ListOperators)
  MUSTER_SERVE(Explain)
  MUSTER_SERVE(Call)
};

}  // namespace

NamedService MakeDispatchService(Machines& machines,
                                 const Authenticator& authenticator) {
  return {v1::Dispatch::service_full_name(),
          std::make_shared<DispatchService>(machines, authenticator)};
}

}  // namespace muster
