#ifndef MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_H_
#define MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "core/io/event_loop.h"
#include "core/message/call_message.h"
#include "muster/v1/collectives.pb.h"
#include "server/worker/ranks/grpc/grpc_rank_works.h"
#include "server/worker/ranks/quotas.h"
#include "server/worker/ranks/rank_connection.h"

namespace muster {

// A rank whose tensors the worker holds: a caller of the Collectives service,
// or the worker itself on an errand. It lives by a lease, which does not run
// while a call holds it. Event loop only.
class GrpcRank final : public RankConnection {
 public:
  // Names a call, to cancel it by. Unique in the worker.
  using Ticket = uint64_t;
  template <typename T>
  using Reply = std::function<void(absl::StatusOr<T>)>;

  // Asks to join. `on_over` is called once it is no member any more and nobody
  // can ask for it; it must not destroy the guest at once.
  GrpcRank(EventLoop& loop, const JoinHandler& join_handler,
           v1::JoinGroupRequest request, absl::Duration lease,
           std::unique_ptr<Quotas::Share> share, std::function<void()> on_over);

  const v1::JoinGroupRequest& request() const { return request_; }
  bool has_ended() const { return end_.has_value() || leaving_; }
  // Whether no call is bringing its results to the rank.
  bool quiet() const { return !leader_proxy_.has_value() && holds_.empty(); }
  absl::Duration lease() const { return lease_; }
  void Renew();

  // A reply comes exactly once, perhaps from within the call.
  void AwaitSeat(Ticket ticket, Reply<v1::Seat> reply);
  // Fails while it has none.
  absl::StatusOr<v1::Seat> seat() const;
  GrpcRankWorks& works() { return works_; }
  // Returns the work's id.
  absl::StatusOr<int64_t> Submit(HeldCall call, const std::string& request_id);
  // Gives the work once it has ended, or as it stands after `timeout`.
  void AwaitWork(Ticket ticket, int64_t id, absl::Duration timeout,
                 Reply<GrpcRankWork> reply);

  // Gives the next event to the one call that follows the guest.
  void AwaitEvent(Ticket ticket, Reply<v1::FollowResponse> reply);

  // Stops the lease for a call that does not wait here.
  void Hold(Ticket ticket) { holds_.insert(ticket); }
  // Lets the lease run again, and calls `end` if the guest goes before the call
  // is released.
  void EndWithMember(Ticket ticket, std::function<void()> end);
  // A call is over or cancelled.
  void Release(Ticket ticket);

  // These two fail while it has no seat.
  absl::Status ProposeTimeout(absl::Duration timeout);
  absl::Status Abort(const v1::AbortRequest& request);
  // Acts on the work that `request` reports as overdue, if any.
  void Expire(const v1::RenewRequest& request);
  // It stays until its follower has heard all.
  void Leave();
  // It stays as long as its lease.
  void LeaveGeneration();
  // For a guest that has ended, and whose name another is to take.
  void Evict();

  void Admit(Generation& generation, int rank) override;
  void Refuse(const absl::Status& error) override;
  void SetTimeout(absl::Duration timeout) override;
  void Succeed(const Submission& work, absl::Duration duration,
               std::optional<int> source_rank) override;
  void End(const v1::Fault& fault) override;

 private:
  struct Waiter {
    int64_t work_id;
    Reply<GrpcRankWork> reply;
    std::optional<EventLoop::Timer> timer;
  };

  void Fail(GrpcRankWork& work);
  void Wake(int64_t work_id);
  void Answer(Ticket ticket);
  void PassOnEvent();
  void CheckLease();
  void Depart(v1::Fault::Kind kind, absl::string_view cause);
  void Dismiss();

  EventLoop& loop_;
  const JoinHandler& join_handler_;
  const v1::JoinGroupRequest request_;
  const absl::Duration lease_;
  const std::unique_ptr<Quotas::Share> share_;
  const std::function<void()> on_over_;

  // Set from Admit() until End().
  Generation* generation_ = nullptr;
  std::optional<v1::Seat> seat_;
  std::optional<v1::Fault> end_;
  bool leaving_ = false;
  bool finished_ = false;
  bool over_ = false;

  GrpcRankWorks works_;

  std::map<Ticket, Reply<v1::Seat>> joining_;
  std::map<Ticket, Waiter> waiters_;
  std::set<Ticket> holds_;
  std::map<Ticket, std::function<void()>> dependents_;
  std::optional<Ticket> leader_proxy_;
  Reply<v1::FollowResponse> next_event_;
  // What the follower has yet to hear.
  bool options_changed_ = true;
  std::deque<GrpcRankWork> unreported_;

  absl::Time renewed_;
  EventLoop::Timer lease_timer_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_H_
