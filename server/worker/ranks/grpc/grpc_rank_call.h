#ifndef MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_CALL_H_
#define MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_CALL_H_

#include <atomic>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "core/runtime/thread_limit.h"
#include "grpcpp/support/server_callback.h"
#include "rpc/rpc.h"
#include "server/worker/ranks/grpc/grpc_rank_gateway.h"

namespace muster {

inline absl::Duration WaitOf(const v1::SubmitRequest& request) {
  return request.wait() ? absl::InfiniteDuration() : absl::ZeroDuration();
}

// The base class for a call of the Collectives service. `Reactor` can be any
// kind of gRPC server reactor. The call deletes itself when gRPC is done with
// it, and does not occupy a thread while it waits.
template <typename Reactor>
class GrpcRankCall : public Reactor {
 public:
  explicit GrpcRankCall(GrpcRankGateway& gateway)
      : gateway_(gateway), ticket_(gateway.NewTicket()) {}

  void End(const absl::Status& status) { this->Finish(ToGrpc(status)); }

  // Runs `rest` on a decoder thread, where it may block or take a long time.
  void Offload(absl::AnyInvocable<void()> rest) {
    if (!gateway_.decoders().Run(std::move(rest))) End(ThreadLimitError());
  }

  // Sets the rank that this call is for. Must be called before the methods
  // below.
  void Name(GrpcRankName name) {
    absl::MutexLock lock(&mutex_);
    name_ = std::move(name);
  }

  // Waits for a work. If the work fails, this ends the call with the work's
  // error. Otherwise it passes the work to `use`, which must end the call.
  template <typename Use>
  void AwaitWork(int64_t id, absl::Duration timeout, Use use) {
    Wait([&] {
      gateway_.AwaitWork(
          ticket_, name(), id, timeout,
          [this, timeout, use](const absl::StatusOr<GrpcRankWork>& work) {
            // A call that does not wait, such as GetWork, returns a failed work
            // as a result, not as an error.
            const absl::Status status =
                !work.ok() || timeout == absl::ZeroDuration() ? work.status()
                                                              : work->error;
            status.ok() ? use(*work) : End(status);
          });
    });
  }

  // Like AwaitWork(), but writes the work to `message` and ends the call.
  void ReturnWork(int64_t id, absl::Duration timeout, v1::Work& message) {
    AwaitWork(id, timeout, [this, id, &message](const GrpcRankWork& work) {
      message = work.ToProto();
      if (!work.pending() && !message.outputs_omitted()) MarkRead(id);
      End(absl::OkStatus());
    });
  }

  void OnCancel() override {
    *cancelled_ = true;
    gateway_.Release(ticket_, name());
  }

  void OnDone() override {
    gateway_.Release(ticket_, name());
    delete this;
  }

 protected:
  GrpcRankGateway& gateway() const { return gateway_; }
  GrpcRank::Ticket ticket() const { return ticket_; }
  GrpcRankName name() {
    absl::MutexLock lock(&mutex_);
    return name_;
  }

  void MarkRead(int64_t id) {
    gateway_.PostToRank(
        name(), [id](GrpcRank& grpc_rank) { grpc_rank.works().MarkRead(id); });
  }

  // Calls `start`, which begins a wait through the gateway. `start` can end the
  // call and delete this object, so the members are copied first. A
  // cancellation can also reach the event loop before the wait does, so the
  // ticket is released again if the call was cancelled.
  template <typename Start>
  void Wait(Start start) {
    GrpcRankGateway& gateway = gateway_;
    const GrpcRank::Ticket ticket = ticket_;
    const std::shared_ptr<const std::atomic<bool>> cancelled = cancelled_;
    GrpcRankName grpc_rank = name();
    start();
    if (*cancelled) gateway.Release(ticket, std::move(grpc_rank));
  }

 private:
  GrpcRankGateway& gateway_;
  const GrpcRank::Ticket ticket_;
  const std::shared_ptr<std::atomic<bool>> cancelled_ =
      std::make_shared<std::atomic<bool>>();
  absl::Mutex mutex_;
  GrpcRankName name_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_CALL_H_
