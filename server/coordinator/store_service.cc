#include "muster/v1/store.grpc.pb.h"
#include "server/coordinator/machine_service.h"
#include "server/coordinator/services.h"

namespace muster {
namespace {

class StoreService final : public MachineService<v1::Store, StoreMachine> {
 public:
  using MachineService::MachineService;

  MUSTER_SERVE(Set)
  MUSTER_SERVE(Get)
  MUSTER_SERVE(Add)
  MUSTER_SERVE(CompareSet)
  MUSTER_SERVE(Append)
  MUSTER_SERVE(Delete)
  MUSTER_SERVE(Check)
  MUSTER_SERVE(Wait)
  MUSTER_SERVE(MultiGet)
  MUSTER_SERVE(MultiSet)
  MUSTER_SERVE(Count)
  MUSTER_SERVE(List)
  MUSTER_SERVE(QueuePush)
  MUSTER_SERVE(QueuePop)
  MUSTER_SERVE(QueueLength)
  MUSTER_SERVE(Barrier)

  grpc::ServerWriteReactor<v1::WatchResponse>* Watch(
      grpc::CallbackServerContext* context,
      const v1::WatchRequest* request) override {
    return ServeWatch<v1::WatchResponse>(*context, *request);
  }
};

}  // namespace

NamedService MakeStoreService(Machines& machines, const Gate& gate) {
  return {v1::Store::service_full_name(),
          std::make_shared<StoreService>(machines, gate)};
}

}  // namespace muster
