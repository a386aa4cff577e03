#include "server/worker/failures/failure_machine.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/work/fault.h"
#include "server/worker/failures/faults.h"

namespace muster {

namespace {

// How long the other workers, and then the coordinator, may take to answer.
constexpr absl::Duration kQueryTime = absl::Seconds(1);
constexpr absl::Duration kRootCauseTime = absl::Seconds(1);

wire::v1::PeerMessage NoticeOf(const v1::Fault& fault) {
  wire::v1::PeerMessage message;
  *message.mutable_notice()->mutable_fault() = fault;
  return message;
}

}  // namespace

FailureMachine::FailureMachine(const v1::Group& group, const Layout& layout,
                               RecentFailures& recent_failures,
                               Delegate& delegate)
    : group_(group),
      layout_(layout),
      recent_failures_(recent_failures),
      delegate_(delegate) {}

// Events of the works.

bool FailureMachine::MayStartCollective(absl::Time now) {
  if (has_ended()) return false;
  const Progress progress = delegate_.progress();
  // Ranks that have no collective pending may go on with their transfers.
  if (!progress.has_collectives && !progress.deserted &&
      !(draining_ && progress.idle()))
    return false;
  if (first_blocked_.Blocks(progress.head)) {
    fault_ = *first_blocked_.fault();
    Close(now);
  } else if (state_ == State::kSuspecting) {
    StartQuery(suspicion_, now);
  }
  return state_ == State::kRunning;
}

void FailureMachine::OnCollectiveEnded(const absl::Status& status,
                                       std::optional<int> lost_peer,
                                       absl::Time now) {
  if (state_ == State::kEnding) return Close(now);
  if (status.ok()) return;
  if (!lost_peer.has_value()) return FailLocally(status, now);
  StartQuery(
      {.kind = Symptom::kLostPeer, .lost_peer = *lost_peer, .loss = status},
      now);
}

void FailureMachine::OnTransferSubmitted(absl::Time now) {
  if (state_ == State::kSuspecting) StartQuery(suspicion_, now);
}

void FailureMachine::OnMismatch(absl::Time now) {
  StartQuery({.kind = Symptom::kMismatch}, now);
}

void FailureMachine::OnTimeout(absl::Duration timeout, absl::Time now) {
  StartQuery({.kind = Symptom::kTimeout, .timeout = timeout}, now);
}

void FailureMachine::OnTransferTimeout(const v1::Fault& fault,
                                       absl::Duration timeout, bool held_back,
                                       absl::Time now) {
  if (!has_ended()) RequestRootCause(fault, timeout, held_back, now);
}

// Events of the local ranks and of this worker.

void FailureMachine::OnDeparture(const Departure& departure, absl::Time now) {
  if (has_ended()) return;
  v1::Fault fault = recent_failures_.PassOnBlame(
      generation(), departure.rank,
      FaultOfRank(generation(), departure.rank, departure.kind,
                  absl::StrCat(departure.cause, departure.has_pending_works
                                                    ? ", with works pending"
                                                    : "")),
      departure.last_submission, now);
  if (!departure.has_pending_works) {
    fault.set_sequence_number(delegate_.progress().head);
    fault.set_spares_earlier_works(true);
    if (departure.is_failure) {
      v1::AttachRequest message;
      *message.mutable_fault() = NewsOf(fault);
      delegate_.TellCoordinator(std::move(message));
    }
    delegate_.ReleaseRank(departure, fault);
    delegate_.FailTransfersWith({departure.rank}, fault);
  }
  Fail(fault, now);
}

void FailureMachine::Fail(const v1::Fault& fault, absl::Time now) {
  if (has_ended()) return;
  if (fault.spares_earlier_works()) {
    if (first_blocked_.Add(fault)) delegate_.Spread(NoticeOf(fault));
    return delegate_.ResumeCollectives();
  }
  fault_ = fault;
  if (!delegate_.progress().kernel_is_running) return Close(now);
  state_ = State::kEnding;
  delegate_.Spread(NoticeOf(fault));
  delegate_.AbortKernel();
}

void FailureMachine::FailLocally(const absl::Status& error, absl::Time now) {
  // The error of a kernel may name the ranks at fault.
  v1::Fault fault = FaultOf(error).value_or(FaultOfWorker(
      generation(), layout_.self, v1::Fault::KIND_BROKEN,
      absl::StrCat("on worker ",
                   Quoted(generation().peers(layout_.self).name()), ", ",
                   error.message())));
  fault.set_sequence_number(delegate_.progress().head);
  Fail(fault, now);
}

void FailureMachine::Drain(int64_t sequence_number, absl::string_view cause,
                           absl::Time now) {
  if (std::exchange(draining_, true)) return delegate_.ResumeCollectives();
  v1::Fault fault =
      FaultOfWorker(generation(), layout_.self, v1::Fault::KIND_DEAD, cause);
  fault.set_sequence_number(sequence_number);
  fault.set_spares_earlier_works(true);
  Fail(fault, now);
}

void FailureMachine::OnTimer(absl::Time now) {
  if (state_ == State::kQuerying && now >= query_.deadline) FinishQuery(now);
  if (root_cause_request_.has_value() && now >= root_cause_request_->deadline)
    Fail(root_cause_request_->fallback, now);
  if (has_ended()) return;
  if (state_ == State::kQuerying) delegate_.SetTimer(query_.deadline);
  if (root_cause_request_.has_value())
    delegate_.SetTimer(root_cause_request_->deadline);
}

// Events of the other workers.

absl::Status FailureMachine::CheckRanksAreOf(
    int peer, const wire::v1::PeerMessage& message) const {
  const auto is_its_own = [&](int rank) {
    return rank >= 0 && rank < layout_.size() &&
           layout_.worker_of_rank[rank] == peer;
  };
  for (const v1::RankStatus& status : message.status().ranks()) {
    if (!is_its_own(status.rank()))
      return Invalid("it answered for a rank that is not its own");
  }
  if (message.has_departure() && !is_its_own(message.departure().rank()))
    return Invalid("it spoke for a rank that is not its own");
  return absl::OkStatus();
}

absl::Status FailureMachine::OnPeerMessage(int peer,
                                           const wire::v1::PeerMessage& message,
                                           absl::Time now) {
  MUSTER_RETURN_IF_ERROR(CheckRanksAreOf(peer, message));
  if (message.has_status_query()) {
    wire::v1::PeerMessage reply;
    *reply.mutable_status() =
        delegate_.StatusAt(message.status_query().sequence_number());
    delegate_.SendToPeer(peer, reply);
  } else if (message.has_status() && TakeAnswerOf(peer)) {
    query_.snapshot.statuses.push_back(message.status());
    FinishQueryIfAnswered(now);
  } else if (message.has_departure()) {
    delegate_.FailTransfersWith({message.departure().rank()},
                                message.departure().fault());
  } else if (message.has_notice()) {
    const wire::v1::PeerMessage::Notice& notice = message.notice();
    if (notice.last()) closed_peers_.insert(peer);
    Fail(notice.fault(), now);
    if (!notice.last()) return absl::OkStatus();
    OnPeerClosed(peer, notice.fault(), notice.deserted());
    if (TakeAnswerOf(peer)) FinishQueryIfAnswered(now);
  }
  return absl::OkStatus();
}

void FailureMachine::OnPeerClosed(int peer, const v1::Fault& fault,
                                  bool deserted) {
  const std::vector<int>& ranks = layout_.ranks_of_worker[peer];
  // Unless the peer's ranks left by themselves, the fault is why they are gone.
  if (!deserted) return delegate_.FailTransfersWith(ranks, fault);
  for (const int rank : ranks) {
    if (!has_ended())
      delegate_.FailTransfersWith({rank},
                                  FaultOfRank(generation(), rank, fault.kind(),
                                              "a rank left the group or died"));
  }
}

void FailureMachine::OnPeerLost(int peer, bool was_up,
                                const absl::Status& error, absl::Time now) {
  if (has_ended() || closed_peers_.contains(peer)) return;
  // If this worker has run out of sockets, the peer is not at fault.
  if (absl::IsResourceExhausted(error)) return FailLocally(error, now);
  if (state_ >= State::kQuerying) {
    if (!TakeAnswerOf(peer)) return;
    query_.snapshot.unreachable[generation().peers(peer).incarnation()] = error;
    return FinishQueryIfAnswered(now);
  }
  // The notice of a departure also goes to workers that may have finished their
  // part and exited.
  if (!was_up && first_blocked_.fault().has_value())
    return OnPeerClosed(peer, *first_blocked_.fault(), /*deserted=*/true);

  suspicion_ = {.kind = Symptom::kLostPeer, .lost_peer = peer, .loss = error};
  state_ = State::kSuspecting;
  if (!delegate_.progress().idle()) StartQuery(suspicion_, now);
}

// Finding the fault.

void FailureMachine::StartQuery(Symptom symptom, absl::Time now) {
  if (state_ >= State::kQuerying) return;
  state_ = State::kQuerying;
  symptom.self = layout_.self;
  symptom.sequence_number = delegate_.progress().head;
  wire::v1::PeerMessage question;
  question.mutable_status_query()->set_sequence_number(symptom.sequence_number);
  query_.snapshot.statuses = {delegate_.StatusAt(symptom.sequence_number)};
  query_.symptom = std::move(symptom);
  query_.deadline = now + kQueryTime;
  for (int peer = 0; peer < layout_.workers(); ++peer) {
    if (peer == layout_.self || closed_peers_.contains(peer)) continue;
    query_.snapshot.silent.insert(generation().peers(peer).incarnation());
    delegate_.SendToPeer(peer, question);
  }
  delegate_.SetTimer(query_.deadline);
  FinishQueryIfAnswered(now);
}

bool FailureMachine::TakeAnswerOf(int peer) {
  return state_ == State::kQuerying &&
         query_.snapshot.silent.erase(generation().peers(peer).incarnation()) >
             0;
}

void FailureMachine::FinishQueryIfAnswered(absl::Time now) {
  if (query_.snapshot.silent.empty()) FinishQuery(now);
}

void FailureMachine::FinishQuery(absl::Time now) {
  JobSnapshot snapshot = std::move(query_.snapshot);
  snapshot.now = now;
  v1::Group& group = snapshot.groups.emplace_back().group = group_;
  group.set_state(v1::Group::STATE_ACTIVE);
  const CollectiveDiagnosis diagnosis =
      DiagnoseCollective(query_.symptom, snapshot);
  if (!diagnosis.blames_absent_ranks) return Fail(diagnosis.fault, now);
  state_ = State::kAwaitingRootCause;
  RequestRootCause(diagnosis.fault, query_.symptom.timeout, /*held_back=*/false,
                   now);
}

void FailureMachine::RequestRootCause(const v1::Fault& fault,
                                      absl::Duration timeout, bool held_back,
                                      absl::Time now) {
  if (root_cause_request_.has_value()) return;
  v1::AttachRequest message;
  *message.mutable_overdue()->mutable_fault() = NewsOf(fault);
  *message.mutable_overdue()->mutable_timeout() = ToProto(timeout);
  message.mutable_overdue()->set_held_back(held_back);
  const bool connected = delegate_.TellCoordinator(std::move(message));
  root_cause_request_ = {fault, connected ? now + kRootCauseTime : now};
  delegate_.SetTimer(root_cause_request_->deadline);
}

// The end.

v1::GenerationFault FailureMachine::NewsOf(const v1::Fault& fault) const {
  v1::GenerationFault news;
  news.set_job(group_.job());
  news.set_group(group_.name());
  news.set_generation_id(generation().id());
  *news.mutable_fault() = fault;
  return news;
}

void FailureMachine::Close(absl::Time now) {
  state_ = State::kClosed;
  const Progress progress = delegate_.progress();
  const bool failed = !fault_.spares_earlier_works() || !progress.idle();
  // The other ends of the pending transfers must not go on waiting for them.
  if (progress.has_transfers) fault_.clear_spares_earlier_works();
  wire::v1::PeerMessage notice = NoticeOf(fault_);
  notice.mutable_notice()->set_last(true);
  notice.mutable_notice()->set_deserted(!failed && progress.deserted);
  delegate_.Disconnect(notice);
  // This comes before the subgroups fail, so that the coordinator knows which
  // failure was the first.
  if (failed) {
    recent_failures_.Note(group_, fault_, now);
    v1::AttachRequest message;
    *message.mutable_fault() = NewsOf(fault_);
    delegate_.TellCoordinator(std::move(message));
  }
  delegate_.Close(fault_, failed);
}

}  // namespace muster
