#ifndef MUSTER_SERVER_WORKER_GENERATION_GENERATION_H_
#define MUSTER_SERVER_WORKER_GENERATION_GENERATION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/runtime/thread_cache.h"
#include "core/transport/control/agreement.h"
#include "core/transport/control/mesh.h"
#include "muster/v1/workers.pb.h"
#include "server/worker/failures/departures.h"
#include "server/worker/failures/peer_status_query.h"
#include "server/worker/failures/root_cause_request.h"
#include "server/worker/ranks/rank_connection.h"
#include "server/worker/reporting/reporter.h"
#include "server/worker/reporting/work_log.h"
#include "server/worker/transfers/transfers.h"

namespace muster {

// What all generations on a worker share.
struct WorkerContext {
  std::string worker_name;
  // What every seat says of the worker.
  const v1::Seat& common_seat;
  EventLoop& loop;
  PeerPort& port;
  ComputePool& pool;
  MemoryBudget budget;
  ThreadCache& runners;
  RecentFailures& recent_failures;
  // Returns whether that is attached. If not, the message waits.
  std::function<bool(v1::AttachRequest)> tell_coordinator;
  bool keeps_ledger;
};

// One generation of a group on one worker. Event loop only.
//
// Its collectives go one at a time through three stages: the local ranks
// arrive, the workers agree, the kernels run. The first two hold no thread. A
// quick work runs on the loop, and any other on a thread of its own. Transfers
// go their own way.
//
// A mismatch, a timeout and a lost connection all lead to an inquiry: the
// worker asks the others where their ranks stand, for at most a second, and
// spreads its verdict. A rank that goes with nothing pending sets a horizon
// instead: the collectives before it still finish, and the first at it ends the
// generation.
class Generation final : private Mesh::Listener {
 public:
  // `members` has one for each local rank, in rank order; null for one that is
  // gone already. `on_over` may destroy the generation, and is called from the
  // loop when nothing is left to do.
  Generation(const WorkerContext& worker_context,
             const v1::AttachResponse::Assignment& assignment, int self,
             std::vector<RankConnection*> members,
             std::function<void()> on_over);

  const v1::Group& group() const { return group_; }
  const Layout& layout() const { return layout_; }
  v1::Seat SeatOf(int rank) const;
  bool has_closed() const { return end_.has_value() && !running_; }

  // Makes a subgroup's generation end with this one, and its ranks go when they
  // go from this one. This one must not have closed.
  void Adopt(Generation& child);
  // Ends a subgroup's generation for what ended its parent.
  void FailWithParent(v1::Fault fault);

  // The call must be bound.
  void Submit(int rank, std::unique_ptr<Submission> submission);
  // The rank has left (KIND_LEFT) or died (KIND_DEAD). It still gets End().
  void Depart(int rank, v1::Fault::Kind kind, absl::string_view cause);
  // Ends the generation on all workers, for what a local rank did.
  void Blame(int rank, v1::Fault::Kind kind, absl::string_view cause);
  void Abort(int rank, absl::string_view reason);
  // Ends it on all workers, with a fault that a local rank has passed on.
  void FailAsReported(int rank, const v1::Fault& reported);
  // Ends the generation now, or sets the horizon if `fault` spares earlier
  // works.
  void Fail(const v1::Fault& fault);

  // Ends it with this worker's ranks at fault.
  void FailWorker(absl::string_view cause);
  // The same, once the collectives that all of them have submitted are done. To
  // be repeated until it has closed. Returns whether one has run since the last
  // time.
  bool Drain(absl::string_view cause);

  // A rank says that a work's own timeout has run out.
  void Expire(int64_t sequence_number, absl::Duration timeout);
  // The same for a transfer, and for one that the rank has not handed over.
  void ExpireTransfer(int rank, int64_t number, absl::Duration timeout) {
    transfers_.Expire(layout_.LocalIndex(rank), number, timeout);
  }
  void ExpireHeldTransfer(int rank, absl::string_view description,
                          absl::Duration timeout);
  void SetTimeout(absl::Duration timeout);
  // Asks the coordinator to do that on all workers, and does it here at once.
  void ProposeTimeout(absl::Duration timeout);
  void ReportAgain() { reporter_.Repeat(); }
  // Reports what is new, and says where the local ranks stand.
  v1::GenerationStatus AnswerStatusRequest();
  const WorkLog& log() const { return log_; }

 private:
  absl::Status OnEnvelope(int peer, absl::string_view envelope) override;
  absl::Status OnTransfer(int peer, absl::string_view frame) override {
    return transfers_.OnFrame(peer, frame);
  }
  absl::Status OnMessage(int peer,
                         const wire::v1::PeerMessage& message) override;
  void OnLost(int peer, bool was_up, const absl::Status& error) override;

  bool idle() const { return queue_.empty() && transfers_.empty(); }
  bool deserted() const;

  void Advance();
  bool AgreeOnHead();
  void Conclude();
  void Retire(bool succeeded);
  void CheckDeadlines();
  void FailHere(const absl::Status& error);
  void Inquire(PeerStatus findings);
  void Decide(const PeerStatus& findings);
  void AddRankStates(int64_t sequence_number,
                     const std::function<void(wire::v1::RankState)>& add) const;
  void OnPeerDone(int peer, const v1::Fault& fault, bool deserted);
  void DepartWithParent(int parent_rank, v1::Fault::Kind kind,
                        absl::string_view cause);
  v1::GenerationFault NewsOf(const v1::Fault& fault) const;
  void Close();

  const WorkerContext& worker_context_;
  const v1::Group group_;
  const Layout layout_;
  // Null once a member has had End().
  std::vector<RankConnection*> members_;
  const std::function<void()> on_over_;
  absl::Duration timeout_;

  Mesh mesh_;
  Agreement agreement_;
  const WorkSetting setting_;
  WorkQueue queue_;
  WorkLog log_;
  Transfers transfers_;
  Generation* parent_ = nullptr;
  std::set<Generation*> children_;
  // The first collective, once all local ranks have arrived.
  std::optional<AsyncWork> head_;
  absl::Time head_start_;
  // Whether it is on another thread.
  bool running_ = false;
  Reporter reporter_;

  // The peers that are done with the generation.
  absl::flat_hash_set<int> peers_gone_;
  // A connection that broke while nothing was pending.
  std::optional<PeerStatus> suspicion_;
  PeerStatusQuery inquiry_;
  RootCauseRequest appeal_;
  FirstBlockedSequence horizon_;
  // While it drains: the head as Drain() last saw it.
  std::optional<int64_t> drained_to_;
  // Set when the generation ends; it closes as soon as nothing is running.
  std::optional<v1::Fault> end_;

  EventLoop::Timer deadline_timer_;
  EventLoop::Timer resume_timer_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_GENERATION_GENERATION_H_
