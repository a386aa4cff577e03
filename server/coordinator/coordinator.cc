#include "server/coordinator/coordinator.h"

#include <utility>

#include "server/coordinator/dashboard.h"
#include "server/coordinator/machines.h"
#include "server/coordinator/overview.h"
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
  Machines& machines = *coordinator->machines_;
  coordinator->examiner_ =
      std::make_unique<Examiner>(machines, options.policy.stall_time);
  Examiner& examiner = *coordinator->examiner_;
  const Gate& gate = coordinator->gate_;
  services.insert(
      services.end(),
      {MakeStoreService(machines, gate), MakeRendezvousService(machines, gate),
       MakeLedgerService(machines, examiner, gate),
       MakeDispatchService(machines, gate),
       MakeWorkersService(machines, examiner, gate)});
  MUSTER_ASSIGN_OR_RETURN(
      coordinator->server_,
      RpcServer::Start(options.listen, gate, std::move(services)));
  if (options.http.has_value()) {
    std::vector<Route> routes = DashboardRoutes(machines, examiner);
    routes.push_back(MetricsRoute([&, more = options.more_metrics] {
      Metrics metrics = more == nullptr ? Metrics() : more();
      MeasureCoordinator(machines, examiner, metrics);
      return metrics;
    }));
    MUSTER_ASSIGN_OR_RETURN(
        coordinator->http_,
        HttpServer::Start(*options.http, gate, std::move(routes)));
  }
  return coordinator;
}

Coordinator::~Coordinator() {
  if (examiner_ != nullptr) examiner_->Stop();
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
