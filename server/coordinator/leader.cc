#include "server/coordinator/leader.h"

#include "server/coordinator/services.h"

namespace muster {

absl::StatusOr<std::unique_ptr<Leader>> Leader::Load(
    std::unique_ptr<Storage> storage, const Policy& policy) {
  MUSTER_ASSIGN_OR_RETURN(std::unique_ptr<Machines> machines,
                          Machines::Start(std::move(storage), policy));
  return std::unique_ptr<Leader>(new Leader(std::move(machines), policy));
}

absl::StatusOr<HostPort> Leader::Serve(
    const HostPort& address, const Gate& gate,
    std::vector<NamedService> more_services) {
  more_services.insert(more_services.end(),
                       {MakeStoreService(*machines_, gate),
                        MakeRendezvousService(*machines_, gate),
                        MakeLedgerService(*machines_, examiner_, gate),
                        MakeDispatchService(*machines_, gate),
                        MakeWorkersService(*machines_, examiner_, gate)});
  MUSTER_ASSIGN_OR_RETURN(
      server_, RpcServer::Start(address, gate, std::move(more_services)));
  return server_->address();
}

void Leader::Stop() {
  examiner_.Stop();
  machines_->FailAll(absl::UnavailableError("the coordinator is stopping"));
}

}  // namespace muster
