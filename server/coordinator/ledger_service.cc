#include "muster/v1/ledger.grpc.pb.h"
#include "server/coordinator/examiner.h"
#include "server/coordinator/machine_service.h"
#include "server/coordinator/services.h"

namespace muster {
namespace {

class LedgerService final : public MachineService<v1::Ledger, LedgerMachine> {
 public:
  LedgerService(Machines& machines, Examiner& examiner, const Gate& gate)
      : MachineService(machines, gate), examiner_(examiner) {}

  MUSTER_SERVE(ListWorks)
  MUSTER_SERVE(Summarize)

  grpc::ServerWriteReactor<v1::WatchWorksResponse>* WatchWorks(
      grpc::CallbackServerContext* context,
      const v1::WatchWorksRequest* request) override {
    return ServeWatch<v1::WatchWorksResponse>(*context, *request);
  }

  grpc::ServerUnaryReactor* Why(grpc::CallbackServerContext* context,
                                const v1::WhyRequest* request,
                                v1::WhyResponse* response) override {
    return ServeWith(*context, *request, *response,
                     [&](Caller<v1::WhyResponse> caller) {
                       examiner_.Why(*request, std::move(caller.reply));
                     });
  }

 private:
  Examiner& examiner_;
};

}  // namespace

NamedService MakeLedgerService(Machines& machines, Examiner& examiner,
                               const Gate& gate) {
  return {v1::Ledger::service_full_name(),
          std::make_shared<LedgerService>(machines, examiner, gate)};
}

}  // namespace muster
