#ifndef MUSTER_SERVER_WORKER_RECEPTION_H_
#define MUSTER_SERVER_WORKER_RECEPTION_H_

#include <atomic>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/base/memory_budget.h"
#include "core/base/thread_cache.h"
#include "server/worker/guests.h"

namespace muster {

// Which guest a call is for.
struct GuestName {
  std::string job;
  std::string member_id;
};

// The way from any thread to a worker's guests. It can exist before the worker
// and after it; calls then fail with UNAVAILABLE. Thread-safe.
class Reception {
 public:
  explicit Reception(MemoryBudget budget) : budget_(std::move(budget)) {}

  void Open(EventLoop& loop, Guests& guests);
  // What was passed on before this still runs.
  void Close();

  const MemoryBudget& budget() const { return budget_; }
  // For what takes as long as a tensor is large. gRPC's own threads are few,
  // and serve all jobs.
  ThreadCache& decoders() { return decoders_; }
  Guest::Ticket NewTicket() { return ++last_ticket_; }

  // None of these five waits. Replies come from the loop, or from within the
  // call.
  void Join(Guest::Ticket ticket, v1::JoinRequest request,
            Guest::Reply<v1::JoinResponse> reply);
  void AwaitWork(Guest::Ticket ticket, GuestName name, int64_t id,
                 absl::Duration timeout, Guest::Reply<GuestWork> reply);
  void AwaitEvent(Guest::Ticket ticket, GuestName name,
                  Guest::Reply<v1::FollowResponse> reply);
  // Does nothing if there is no such guest.
  void Tell(GuestName name, absl::AnyInvocable<void(Guest&)> action);
  void Release(Guest::Ticket ticket, GuestName name);

  // The rest waits for a turn of the loop, and so is not for the loop's thread.
  absl::Status Ask(const GuestName& name,
                   absl::FunctionRef<absl::Status(Guest&)> question);
  // The work of an earlier request with this id, if there is one.
  absl::StatusOr<std::optional<int64_t>> FindRequest(
      const GuestName& name, const std::string& request_id);
  // Checks a call and brings its tensors into the worker's memory, on this
  // thread. The lease stops until the ticket is released.
  absl::StatusOr<HeldCall> Prepare(Guest::Ticket ticket, const GuestName& name,
                                   const v1::BoxedCall& call,
                                   bool state_restored, bool chunks_follow);
  absl::StatusOr<int64_t> Submit(const GuestName& name, HeldCall call,
                                 const std::string& request_id);

 private:
  // Runs `task` on the loop, or here with an error.
  void Post(absl::AnyInvocable<void(absl::StatusOr<Guests*>)> task);
  void Visit(GuestName name,
             absl::AnyInvocable<void(absl::StatusOr<Guest*>)> task);

  const MemoryBudget budget_;
  std::atomic<Guest::Ticket> last_ticket_ = 0;
  absl::Mutex mutex_;
  EventLoop* loop_ ABSL_GUARDED_BY(mutex_) = nullptr;
  Guests* guests_ ABSL_GUARDED_BY(mutex_) = nullptr;
  ThreadCache decoders_{256};
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RECEPTION_H_
