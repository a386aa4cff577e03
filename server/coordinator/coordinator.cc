#include "server/coordinator/coordinator.h"

#include <utility>

#include "server/coordinator/machines.h"
#include "server/coordinator/services.h"

namespace muster {

Coordinator::Coordinator(Gate gate) : gate_(std::move(gate)) {}

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Start(
    const CoordinatorOptions& options) {
  std::unique_ptr<Storage> storage;
  if (!options.data.empty()) {
    MUSTER_ASSIGN_OR_RETURN(storage, OpenSqliteStorage(options.data));
  }
  std::unique_ptr<Coordinator> coordinator(new Coordinator(options.gate));
  MUSTER_ASSIGN_OR_RETURN(coordinator->machines_,
                          Machines::Start(std::move(storage), options.policy));
  std::vector<NamedService> services = options.more_services;
  for (const auto make :
       {MakeStoreService, MakeRendezvousService, MakeLedgerService,
        MakeDispatchService, MakeWorkersService}) {
    services.push_back(make(*coordinator->machines_, coordinator->gate_));
  }
  MUSTER_ASSIGN_OR_RETURN(coordinator->server_,
                          RpcServer::Start(options.listen, coordinator->gate_,
                                           std::move(services)));
  return coordinator;
}

Coordinator::~Coordinator() {
  if (machines_ != nullptr)
    machines_->FailAll(absl::UnavailableError("the coordinator is stopping"));
}

int64_t Coordinator::attached_workers() const {
  int64_t count = 0;
  machines_->Apply<WorkerMachine>([&](const WorkerMachine& workers, Step&) {
    for (const auto& [incarnation, lease] : workers.leases().all())
      count += lease.stream.has_value() ? 1 : 0;
  });
  return count;
}

const HostPort& Coordinator::address() const { return server_->address(); }

}  // namespace muster
