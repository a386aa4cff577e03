#include "core/base/log.h"
#include "muster/v1/store.grpc.pb.h"
#include "server/coordinator/services/machine_service.h"
#include "server/coordinator/services/services.h"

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
  MUSTER_SERVE(QueueReturn)
  MUSTER_SERVE(QueueLength)
  MUSTER_SERVE(Barrier)

  grpc::ServerUnaryReactor* DeleteJob(
      grpc::CallbackServerContext* context, const v1::DeleteJobRequest* request,
      v1::DeleteJobResponse* response) override {
    using Response = v1::DeleteJobResponse;
    return ServeWith(
        *context, *request, *response, [&](Caller<Response> caller) {
          caller.reply = [this, request, reply = std::move(caller.reply)](
                             absl::StatusOr<Response> result) {
            if (result.ok()) ForgetLedger(request->job());
            reply(std::move(result));
          };
          machines().Apply<JobKeeper>([&](JobKeeper& jobs, Step& step) {
            step.Reply(std::move(caller), jobs.DeleteJob(*request, step));
          });
        });
  }

  grpc::ServerWriteReactor<v1::WatchResponse>* Watch(
      grpc::CallbackServerContext* context,
      const v1::WatchRequest* request) override {
    return ServeWatch<v1::WatchResponse>(*context, *request);
  }

  grpc::ServerBidiReactor<v1::PeekRequest, v1::PeekResponse>* Peek(
      grpc::CallbackServerContext* context) override {
    return new PeekCall(*this, *context);
  }

 private:
  void ForgetLedger(const std::string& job) {
    Log(LogLevel::kInfo, "job ", Quoted(job), " is deleted");
    machines().Apply<LedgerMachine>(
        [&](LedgerMachine& ledger, Step&) { ledger.Forget(job); });
  }

  // One Peek stream. It reads the next request only after it has written the
  // previous response. It deletes itself when the stream ends.
  class PeekCall final
      : public grpc::ServerBidiReactor<v1::PeekRequest, v1::PeekResponse> {
   public:
    PeekCall(StoreService& service, grpc::CallbackServerContext& context)
        : service_(service), context_(context) {
      StartRead(&request_);
    }

    void OnReadDone(bool ok) override {
      if (!ok) return Finish(grpc::Status::OK);
      // Check a token for every request, because it may expire. Without tokens
      // one check is enough, because the connection's user cannot change.
      if (!permissions_.ok() || !service_.authenticator().token().empty())
        permissions_ = service_.authenticator().Identify(context_);
      if (const absl::Status status =
              service_.Admit(permissions_, request_, entry_);
          !status.ok())
        return Finish(ToGrpc(status));
      Caller<v1::PeekResponse> caller = {
          0, [this](absl::StatusOr<v1::PeekResponse> result) {
            if (!result.ok()) return Finish(ToGrpc(result.status()));
            response_ = *std::move(result);
            entry_->Hold(static_cast<int64_t>(response_.ByteSizeLong()));
            StartWrite(&response_);
          }};
      service_.machines().Apply<Machine>([&](Machine& machine, Step& step) {
        step.Reply(std::move(caller), machine.Peek(request_, step));
        request_ = v1::PeekRequest();
      });
    }

    void OnWriteDone(bool ok) override {
      if (!ok) return Finish(grpc::Status::CANCELLED);
      response_ = v1::PeekResponse();
      entry_->Idle();
      StartRead(&request_);
    }

    void OnDone() override { delete this; }

   private:
    StoreService& service_;
    grpc::CallbackServerContext& context_;
    absl::StatusOr<Permissions> permissions_;
    std::unique_ptr<JobCalls::Entry> entry_;
    v1::PeekRequest request_;
    v1::PeekResponse response_;
  };
};

}  // namespace

NamedService MakeStoreService(Machines& machines,
                              const Authenticator& authenticator) {
  return {v1::Store::service_full_name(),
          std::make_shared<StoreService>(machines, authenticator)};
}

}  // namespace muster
