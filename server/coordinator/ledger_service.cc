#include "muster/v1/ledger.grpc.pb.h"
#include "server/coordinator/machine_service.h"
#include "server/coordinator/services.h"

namespace muster {
namespace {

class LedgerService final : public MachineService<v1::Ledger, LedgerMachine> {
 public:
  using MachineService::MachineService;

  MUSTER_SERVE(ListWorks)
  MUSTER_SERVE(Summarize)

  grpc::ServerWriteReactor<v1::WatchWorksResponse>* WatchWorks(
      grpc::CallbackServerContext* context,
      const v1::WatchWorksRequest* request) override {
    return ServeWatch<v1::WatchWorksResponse>(*context, *request);
  }
};

}  // namespace

NamedService MakeLedgerService(Machines& machines, const Gate& gate) {
  return {v1::Ledger::service_full_name(),
          std::make_shared<LedgerService>(machines, gate)};
}

}  // namespace muster
