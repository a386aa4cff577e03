#ifndef MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_GATEWAY_H_
#define MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_GATEWAY_H_

#include <atomic>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/runtime/memory_budget.h"
#include "core/runtime/thread_cache.h"
#include "server/worker/ranks/grpc/grpc_rank_table.h"

namespace muster {

// Which guest a call is for.
struct GrpcRankName {
  std::string job;
  std::string member_id;
};

// The way from any thread to a worker's guests. It can exist before the worker
// and after it; calls then fail with UNAVAILABLE. Thread-safe.
class GrpcRankGateway {
 public:
  explicit GrpcRankGateway(MemoryBudget budget) : budget_(std::move(budget)) {}

  void Open(EventLoop& loop, GrpcRankTable& grpc_ranks);
  // What was passed on before this still runs.
  void Close();

  const MemoryBudget& budget() const { return budget_; }
  // For what takes as long as a tensor is large. gRPC's own threads are few,
  // and serve all jobs.
  ThreadCache& decoders() { return decoders_; }
  GrpcRank::Ticket NewTicket() { return ++last_ticket_; }

  // None of these five waits. Replies come from the loop, or from within the
  // call.
  void Join(GrpcRank::Ticket ticket, v1::JoinRequest request,
            GrpcRank::Reply<v1::JoinResponse> reply);
  void AwaitWork(GrpcRank::Ticket ticket, GrpcRankName name, int64_t id,
                 absl::Duration timeout, GrpcRank::Reply<GrpcRankWork> reply);
  void AwaitEvent(GrpcRank::Ticket ticket, GrpcRankName name,
                  GrpcRank::Reply<v1::FollowResponse> reply);
  // Does nothing if there is no such guest.
  void Tell(GrpcRankName name, absl::AnyInvocable<void(GrpcRank&)> action);
  void Release(GrpcRank::Ticket ticket, GrpcRankName name);

  // The rest waits for a turn of the loop, and so is not for the loop's thread.
  absl::Status Ask(const GrpcRankName& name,
                   absl::FunctionRef<absl::Status(GrpcRank&)> question);
  // The work of an earlier request with this id, if there is one.
  absl::StatusOr<std::optional<int64_t>> FindRequest(
      const GrpcRankName& name, const std::string& request_id);
  // Checks a call and brings its tensors into the worker's memory, on this
  // thread. The lease stops until the ticket is released.
  absl::StatusOr<HeldCall> Prepare(GrpcRank::Ticket ticket,
                                   const GrpcRankName& name,
                                   const v1::BoxedCall& call,
                                   bool state_restored, bool chunks_follow);
  absl::StatusOr<int64_t> Submit(const GrpcRankName& name, HeldCall call,
                                 const std::string& request_id);

 private:
  // Runs `task` on the loop, or here with an error.
  void Post(absl::AnyInvocable<void(absl::StatusOr<GrpcRankTable*>)> task);
  void Visit(GrpcRankName name,
             absl::AnyInvocable<void(absl::StatusOr<GrpcRank*>)> task);

  const MemoryBudget budget_;
  std::atomic<GrpcRank::Ticket> last_ticket_ = 0;
  absl::Mutex mutex_;
  EventLoop* loop_ ABSL_GUARDED_BY(mutex_) = nullptr;
  GrpcRankTable* grpc_ranks_ ABSL_GUARDED_BY(mutex_) = nullptr;
  ThreadCache decoders_{256};
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_GATEWAY_H_
