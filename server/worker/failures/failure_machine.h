#ifndef MUSTER_SERVER_WORKER_FAILURES_FAILURE_MACHINE_H_
#define MUSTER_SERVER_WORKER_FAILURES_FAILURE_MACHINE_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "core/diagnosis/engine.h"
#include "core/ops/layout.h"
#include "muster/wire/v1/peer.pb.h"
#include "server/worker/failures/departures.h"

namespace muster {

// Decides when one generation ends on one worker, and with which fault. It is a
// state machine that does no I/O and reads no clock: each event brings the
// time, and each effect goes to a Delegate. So the worker and the simulation in
// tests/simulation run the same code. It is not thread-safe.
//
//   kRunning ──► kSuspecting ──► kQuerying ──► kAwaitingRootCause
//       │             │           ▲    │               │
//       ├─────────────┼───────────┘    │               │
//       └─────────────┴──► kEnding ◄───┴───────────────┘
//                             │
//                             ▼
//                          kClosed
//
// kEnding is skipped if no kernel is running.
//
// A mismatch, a timeout or a lost connection shows that something is wrong, but
// not who is at fault. The machine then asks the other workers for their ranks'
// status, waits at most a second, and gives the answers to the diagnosis
// engine. If ranks are absent, they may be waiting in a group that this worker
// does not know. So the coordinator gets one more second to find the root
// cause. The fault then goes to all other workers and to the coordinator.
//
// A rank that leaves or dies with no work pending does not change the state.
// The collectives that it has taken part in still finish on the other workers.
// The generation ends at the first collective that would need that rank.
class FailureMachine {
 public:
  enum class State {
    // Collectives run.
    kRunning,
    // A connection broke while no work was pending. The next work starts a
    // query.
    kSuspecting,
    // The other workers have been asked for their status. No collective starts.
    kQuerying,
    // Ranks are absent, and the coordinator has been asked whom they wait for.
    kAwaitingRootCause,
    // The fault is decided, and the running kernel has been told to stop.
    kEnding,
    kClosed,
  };

  // How far the generation's works have come on this worker.
  struct Progress {
    bool idle() const { return !has_collectives && !has_transfers; }

    // The sequence number of the first collective that has not finished.
    int64_t head = 0;
    bool has_collectives = false;
    bool has_transfers = false;
    // Whether a kernel is running on another thread.
    bool kernel_is_running = false;
    // Whether all the local ranks have left or died.
    bool deserted = false;
  };

  // What is known of a local rank at the moment when it leaves or dies.
  struct Departure {
    int rank;
    // KIND_LEFT or KIND_DEAD.
    v1::Fault::Kind kind;
    absl::string_view cause;
    bool has_pending_works;
    absl::Time last_submission;
    // Whether the generation counts as failed even if no later work needs the
    // rank.
    bool is_failure = false;
  };

  // How the machine acts on the generation. A method may call back into the
  // machine before it returns.
  class Delegate {
   public:
    virtual ~Delegate() = default;

    virtual Progress progress() const = 0;
    // The status of the local ranks, with their calls for this collective.
    virtual v1::GenerationStatus StatusAt(int64_t sequence_number) const = 0;

    virtual void SendToPeer(int peer, const wire::v1::PeerMessage& message) = 0;
    // Sends to enough peers that the message reaches all, if each passes it on.
    virtual void Spread(const wire::v1::PeerMessage& message) = 0;
    // Returns whether the coordinator is connected.
    virtual bool TellCoordinator(v1::AttachRequest message) = 0;
    // Asks for a call of OnTimer() no later than `time`.
    virtual void SetTimer(absl::Time time) = 0;

    // A local rank has gone with no work pending, and is no longer a member.
    virtual void ReleaseRank(const Departure& departure,
                             const v1::Fault& fault) = 0;
    // These ranks have gone, so the transfers that wait for them must fail.
    virtual void FailTransfersWith(const std::vector<int>& ranks,
                                   const v1::Fault& fault) = 0;
    // Lets the executor continue. It calls MayStartCollective() first.
    virtual void ResumeCollectives() = 0;
    // Stops the running kernel, which leads to a call of OnCollectiveEnded().
    virtual void AbortKernel() = 0;

    // These two are the last calls. The first sends `notice` on all connections
    // and closes them. The second fails the pending works and releases the
    // ranks. `failed` is false if no work was pending, and the generation ends
    // only because ranks have left or a worker is stopping.
    virtual void Disconnect(const wire::v1::PeerMessage& notice) = 0;
    virtual void Close(const v1::Fault& fault, bool failed) = 0;
  };

  // All arguments must outlive the machine.
  FailureMachine(const v1::Group& group, const Layout& layout,
                 RecentFailures& recent_failures, Delegate& delegate);

  State state() const { return state_; }
  // Whether MayStartCollective() would return true and do nothing else.
  bool is_healthy() const {
    return state_ == State::kRunning && !first_blocked_.fault().has_value();
  }

  // Events of the works.

  // Returns whether the next collective may start. If a departed rank blocks
  // that collective, this ends the generation. No kernel may be running.
  bool MayStartCollective(absl::Time now);
  // A collective's kernel has returned, or could not start. `lost_peer` is set
  // if the error is that of the connection to that peer.
  void OnCollectiveEnded(const absl::Status& status,
                         std::optional<int> lost_peer, absl::Time now);
  void OnTransferSubmitted(absl::Time now);
  // The ranks have made different calls for the first unfinished collective.
  void OnMismatch(absl::Time now);
  // The first unfinished collective has not finished within `timeout`.
  void OnTimeout(absl::Duration timeout, absl::Time now);
  // A transfer has timed out. `fault` is used unless the coordinator finds a
  // root cause. For `held_back`, see v1::Overdue.
  void OnTransferTimeout(const v1::Fault& fault, absl::Duration timeout,
                         bool held_back, absl::Time now);

  // Events of the local ranks and of this worker.

  void OnDeparture(const Departure& departure, absl::Time now);
  // Ends the generation on all workers. If `fault.spares_earlier_works()` is
  // set, the collectives before its sequence number finish first.
  void Fail(const v1::Fault& fault, absl::Time now);
  // The worker is stopping. The generation ends at `sequence_number`, or as
  // soon as no work is pending.
  void Drain(int64_t sequence_number, absl::string_view cause, absl::Time now);
  void OnTimer(absl::Time now);

  // Events of the other workers.

  // Returns an error if the peer has broken the protocol.
  absl::Status OnPeerMessage(int peer, const wire::v1::PeerMessage& message,
                             absl::Time now);
  // A connection has ended, or it could not be made if `was_up` is false.
  void OnPeerLost(int peer, bool was_up, const absl::Status& error,
                  absl::Time now);

 private:
  // A request for the other workers' status, and the answers so far.
  struct Query {
    Symptom symptom;
    absl::Time deadline;
    JobSnapshot snapshot;
  };
  // A request to the coordinator, and the fault to use if it does not answer.
  struct RootCauseRequest {
    v1::Fault fallback;
    absl::Time deadline;
  };

  bool has_ended() const { return state_ >= State::kEnding; }
  const v1::Generation& generation() const { return group_.generation(); }
  v1::GenerationFault NewsOf(const v1::Fault& fault) const;
  absl::Status CheckRanksAreOf(int peer,
                               const wire::v1::PeerMessage& message) const;

  void StartQuery(Symptom symptom, absl::Time now);
  // Returns whether the query was waiting for this peer.
  bool TakeAnswerOf(int peer);
  void FinishQueryIfAnswered(absl::Time now);
  void FinishQuery(absl::Time now);
  void RequestRootCause(const v1::Fault& fault, absl::Duration timeout,
                        bool held_back, absl::Time now);
  void OnPeerClosed(int peer, const v1::Fault& fault, bool deserted);
  void FailLocally(const absl::Status& error, absl::Time now);
  void Close(absl::Time now);

  const v1::Group& group_;
  const Layout& layout_;
  RecentFailures& recent_failures_;
  Delegate& delegate_;

  State state_ = State::kRunning;
  // Valid in kSuspecting.
  Symptom suspicion_ = {};
  // Valid in kQuerying.
  Query query_ = {};
  // Valid in kEnding and kClosed.
  v1::Fault fault_;

  // These can be set in any state. A transfer's timeout makes a root-cause
  // request too, and collectives go on while that request is open.
  std::optional<RootCauseRequest> root_cause_request_;
  FirstBlockedSequence first_blocked_;
  bool draining_ = false;
  // The peers that have closed the generation.
  std::set<int> closed_peers_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_FAILURES_FAILURE_MACHINE_H_
