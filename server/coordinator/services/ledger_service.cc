#include "muster/v1/ledger.grpc.pb.h"
#include "server/coordinator/runtime/stall_detector.h"
#include "server/coordinator/services/machine_service.h"
#include "server/coordinator/services/services.h"

namespace muster {
namespace {

class LedgerService final : public MachineService<v1::Ledger, LedgerMachine> {
 public:
  LedgerService(Machines& machines, StallDetector& stall_detector,
                const Authenticator& authenticator)
      : MachineService(machines, authenticator),
        stall_detector_(stall_detector) {}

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
                       stall_detector_.Why(*request, std::move(caller.reply));
                     });
  }

  grpc::ServerUnaryReactor* Stacks(grpc::CallbackServerContext* context,
                                   const v1::StacksRequest* request,
                                   v1::StacksResponse* response) override {
    return ServeWith(
        *context, *request, *response, [&](Caller<v1::StacksResponse> caller) {
          stall_detector_.Stacks(*request, std::move(caller.reply));
        });
  }

 private:
  StallDetector& stall_detector_;
};

}  // namespace

NamedService MakeLedgerService(Machines& machines,
                               StallDetector& stall_detector,
                               const Authenticator& authenticator) {
  return {
      v1::Ledger::service_full_name(),
      std::make_shared<LedgerService>(machines, stall_detector, authenticator)};
}

}  // namespace muster
