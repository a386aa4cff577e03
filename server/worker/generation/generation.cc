#include "server/worker/generation/generation.h"

#include <algorithm>
#include <utility>

#include "core/base/bytes.h"
#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/runtime/thread_limit.h"
#include "core/transport/data/gloo_context.h"
#include "core/work/fault.h"
#include "server/worker/generation/assignment.h"
#include "server/worker/generation/generation_status.h"

namespace muster {
namespace {

// How many quick works may run before other groups get a turn.
constexpr int kWorksPerTurn = 16;

wire::v1::PeerMessage Notice(const v1::Fault& fault, bool last) {
  wire::v1::PeerMessage message;
  *message.mutable_notice()->mutable_fault() = fault;
  message.mutable_notice()->set_last(last);
  return message;
}

Agreement::Origins OriginsOf(const WorkQueue::Slot& slot) {
  Agreement::Origins origins = {.id = slot[0]->call.origin.id};
  for (const auto& work : slot)
    origins.Merge({.id = work->call.origin.id,
                   .reordered = work->call.origin.reordered ? 1U : 0U});
  return origins;
}

}  // namespace

Generation::Generation(const WorkerContext& worker_context,
                       const v1::AttachResponse::Assignment& assignment,
                       int self, std::vector<RankConnection*> members,
                       std::function<void()> on_over)
    : worker_context_(worker_context),
      group_(assignment.group()),
      layout_(LayoutOf(group_.generation(), self)),
      members_(std::move(members)),
      on_over_(std::move(on_over)),
      timeout_(FromProto(group_.options().timeout())),
      mesh_(worker_context.loop, worker_context.port,
            DirectoryOf(assignment, self), *this),
      agreement_(
          self, layout_.workers(),
          [this](int peer, absl::string_view head, absl::string_view tail) {
            mesh_.SendEnvelope(peer, head, tail);
          }),
      setting_{
          layout_,
          worker_context.pool,
          worker_context.budget,
          group_.job(),
          MakeGlooContext(self, layout_.workers(), mesh_.data()),
          {group_.options().check_finite(), group_.options().verify_results()}},
      queue_(members_.size(), Now()),
      log_(group_, layout_, worker_context.worker_name,
           FromProto(assignment.report_interval()),
           worker_context.keeps_ledger),
      transfers_({worker_context.loop, mesh_, setting_, group_.generation(),
                  members_, log_,
                  [this](const v1::Fault& fault) { Fail(fault); },
                  [this](const v1::Fault& fault, absl::Duration timeout) {
                    appeal_.Send(NewsOf(fault), timeout);
                  },
                  [this] { reporter_.NoteNews(Now()); }}),
      reporter_({worker_context.loop, log_, queue_, running_,
                 [this](v1::Report& report) { transfers_.AddTo(report); },
                 worker_context.tell_coordinator}),
      inquiry_(worker_context.loop, mesh_,
               [this](const PeerStatus& findings) { Decide(findings); }),
      appeal_(worker_context.loop, worker_context.tell_coordinator,
              [this](const v1::Fault& fault) { Fail(fault); }),
      deadline_timer_(worker_context.loop, [this] { CheckDeadlines(); }),
      resume_timer_(worker_context.loop, [this] { Advance(); }) {
  std::vector<int> gone;
  for (size_t local = 0; local < members_.size(); ++local) {
    if (members_[local] == nullptr) {
      gone.push_back(layout_.local_ranks()[local]);
      continue;
    }
    members_[local]->SetTimeout(timeout_);
    members_[local]->Admit(*this, layout_.local_ranks()[local]);
  }
  for (const int rank : gone) Depart(rank, v1::Fault::KIND_DEAD, kDied);
}

v1::Seat Generation::SeatOf(int rank) const {
  v1::Seat seat = muster::SeatOf(group_, layout_, rank);
  seat.MergeFrom(worker_context_.common_seat);
  return seat;
}

bool Generation::deserted() const {
  return std::all_of(
      members_.begin(), members_.end(),
      [](const RankConnection* member) { return member == nullptr; });
}

// The life of a collective.

void Generation::Submit(int rank, std::unique_ptr<Submission> submission) {
  deadline_timer_.FireBy(submission->time +
                         submission->call.timeout.value_or(timeout_));
  reporter_.NoteNews(submission->time);
  const size_t local = layout_.LocalIndex(rank);
  if (submission->call.is_transfer()) {
    queue_.NoteActivity(local, submission->time);
    transfers_.Add(local, std::move(submission));
    if (suspicion_.has_value())
      Inquire(*std::exchange(suspicion_, std::nullopt));
  } else {
    queue_.Add(local, std::move(submission));
    Advance();
  }
}

void Generation::Advance() {
  for (int turn = 0; turn < kWorksPerTurn; ++turn) {
    if (end_.has_value() || running_) return;
    if (queue_.empty() && !deserted() && !(drained_to_.has_value() && idle()))
      return;

    if (horizon_.Blocks(queue_.head())) {
      end_ = horizon_.fault();
      return Close();
    }
    if (suspicion_.has_value())
      Inquire(*std::exchange(suspicion_, std::nullopt));
    if (inquiry_.begun() || !AgreeOnHead()) return;
    if (const absl::Status planned = head_->Plan(agreement_.payloads());
        !planned.ok())
      return FailHere(planned);

    head_start_ = Now();
    if (head_->is_quick()) {
      head_->Execute();
      Conclude();
      continue;
    }
    running_ = worker_context_.runners.Run([this] {
      head_->Execute();
      worker_context_.loop.Post([this] {
        running_ = false;
        Conclude();
        Advance();
      });
    });
    if (!running_) FailHere(ThreadLimitError());
  }
  resume_timer_.FireBy(Now());
}

bool Generation::AgreeOnHead() {
  if (!head_.has_value()) {
    if (!queue_.head_is_complete()) return false;
    head_.emplace(setting_, queue_.head(), queue_.slots().front());
    agreement_.Start(
        head_->digest(), head_->agreed_locally(),
        [this](std::string& payload) { head_->AppendPayload(payload); },
        OriginsOf(queue_.slots().front()));
  }
  if (!agreement_.done()) {
    mesh_.Connect(agreement_.awaited());
    return false;
  }
  if (!agreement_.agreed()) Inquire({PeerStatus::Trigger::kMismatch});
  return agreement_.agreed();
}

absl::Status Generation::OnEnvelope(int peer, absl::string_view envelope) {
  MUSTER_RETURN_IF_ERROR(agreement_.Receive(peer, envelope));
  Advance();
  return absl::OkStatus();
}

void Generation::Conclude() {
  const absl::Status status = head_->result().status();
  // A work that is whole succeeds, whatever has happened meanwhile.
  if (status.ok()) Retire(/*succeeded=*/true);
  if (end_.has_value()) return Close();
  if (status.ok()) return;
  if (const std::optional<TcpTransport::Loss>& loss = mesh_.data().loss();
      loss.has_value() && !absl::IsResourceExhausted(loss->error)) {
    return Inquire({.trigger = PeerStatus::Trigger::kLostPeer,
                    .lost_peer = loss->peer,
                    .loss = loss->error});
  }
  FailHere(status);
}

void Generation::FailHere(const absl::Status& error) {
  // A kernel may know better who is at fault.
  v1::Fault fault = FaultOf(error).value_or(
      MakeFault(v1::Fault::KIND_BROKEN, layout_.Top(layout_.local_ranks()),
                absl::StrCat("on worker ", Quoted(worker_context_.worker_name),
                             ", ", error.message())));
  fault.set_sequence_number(queue_.head());
  Fail(fault);
}

void Generation::Retire(bool succeeded) {
  head_.reset();
  const absl::Time now = Now();
  const int64_t sequence_number = queue_.head();
  const absl::Time turn = queue_.head_since();
  WorkQueue::Slot slot = queue_.Pop(now);
  for (size_t local = 0; succeeded && local < slot.size(); ++local)
    members_[local]->Succeed(*slot[local], now - slot[local]->time,
                             slot[local]->call.source_rank());
  const auto times = WorkLog::Times::Of(turn, head_start_, now);
  for (size_t local = 0; local < slot.size(); ++local) {
    if (slot[local] != nullptr)
      log_.Note(local, sequence_number, std::move(slot[local]), times,
                succeeded);
  }
  if (!queue_.empty()) deadline_timer_.FireBy(now + timeout_);
  reporter_.NoteNews(now);
}

// Time.

void Generation::Expire(int64_t sequence_number, absl::Duration timeout) {
  if (sequence_number >= queue_.head() && !queue_.empty())
    Inquire({.trigger = PeerStatus::Trigger::kTimeout, .timeout = timeout});
}

// The appeal follows the rank's other works to whoever holds those up.
void Generation::ExpireHeldTransfer(int rank, absl::string_view description,
                                    absl::Duration timeout) {
  if (end_.has_value()) return;
  v1::Fault fault = MakeFault(
      v1::Fault::KIND_TIMEOUT, {layout_.Top(rank)},
      absl::StrCat("a transfer waited for an earlier work that uses the same "
                   "memory, and did not finish within ",
                   absl::FormatDuration(timeout)));
  AddEvidence(fault, {layout_.Top(rank)}, description);
  appeal_.Send(NewsOf(fault), timeout, /*held_back=*/true);
}

void Generation::SetTimeout(absl::Duration timeout) {
  timeout_ = timeout;
  for (RankConnection* member : members_) {
    if (member != nullptr) member->SetTimeout(timeout);
  }
  CheckDeadlines();
}

void Generation::ProposeTimeout(absl::Duration timeout) {
  v1::AttachRequest message;
  v1::UpdateGroupOptionsRequest& update = *message.mutable_update_options();
  update.set_job(group_.job());
  update.set_group(group_.name());
  update.set_generation_id(group_.generation().id());
  *update.mutable_options()->mutable_timeout() = ToProto(timeout);
  worker_context_.tell_coordinator(std::move(message));
  SetTimeout(timeout);
}

// The timer is not put off when a work ends, so one that ends in time costs no
// more than a comparison.
void Generation::CheckDeadlines() {
  const absl::Time next_transfer = transfers_.CheckDeadlines(timeout_);
  const auto [deadline, timeout] = queue_.NextDeadline(timeout_);
  if (deadline > Now())
    return deadline_timer_.FireBy(std::min(deadline, next_transfer));
  Inquire({.trigger = PeerStatus::Trigger::kTimeout, .timeout = timeout});
}

// Inquiries.

void Generation::OnLost(int peer, bool was_up, const absl::Status& error) {
  if (peers_gone_.contains(peer)) return;
  // It is this worker that has no socket to spare.
  if (absl::IsResourceExhausted(error)) return FailHere(error);
  if (inquiry_.begun()) return inquiry_.OnLost(peer, error);
  // News of a horizon also goes to workers that may have finished and exited.
  if (!was_up && horizon_.fault().has_value())
    return OnPeerDone(peer, *horizon_.fault(), /*deserted=*/true);

  PeerStatus findings = {.trigger = PeerStatus::Trigger::kLostPeer,
                         .lost_peer = peer,
                         .loss = error};
  if (idle()) {
    suspicion_ = std::move(findings);
  } else {
    Inquire(std::move(findings));
  }
}

void Generation::Inquire(PeerStatus findings) {
  if (end_.has_value() || inquiry_.begun()) return;
  findings.self = layout_.self;
  findings.sequence_number = queue_.head();
  AddRankStates(queue_.head(), [&](wire::v1::RankState state) {
    findings.ranks.push_back(std::move(state));
  });
  inquiry_.Begin(std::move(findings), peers_gone_);
}

void Generation::Decide(const PeerStatus& findings) {
  if (end_.has_value()) return;
  const v1::Fault fault = Diagnose(findings, group_.generation());
  if (!BlamesTheAbsent(findings)) return Fail(fault);
  appeal_.Send(NewsOf(fault), findings.timeout);
}

void Generation::AddRankStates(
    int64_t sequence_number,
    const std::function<void(wire::v1::RankState)>& add) const {
  for (size_t local = 0; local < members_.size(); ++local) {
    wire::v1::RankState state;
    state.set_rank(layout_.local_ranks()[local]);
    state.set_submitted(queue_.submitted(local));
    state.set_stalls_staging(running_ && members_[local]->StallsStaging());
    if (const Submission* work = queue_.Find(local, sequence_number)) {
      state.set_digest(std::string(BytesOf(work->signature.digest())));
      state.set_signature(work->signature.ToString());
      state.set_call_site(work->context.call_site());
      state.set_origin_id(work->call.origin.id);
      state.set_reordered(work->call.origin.reordered);
      *state.mutable_waited() = ToProto(Now() - work->time);
    }
    add(std::move(state));
  }
}

absl::Status Generation::OnMessage(int peer,
                                   const wire::v1::PeerMessage& message) {
  if (message.has_inquiry()) {
    wire::v1::PeerMessage reply;
    auto& ranks = *reply.mutable_answer()->mutable_ranks();
    AddRankStates(
        message.inquiry().sequence_number(),
        [&](wire::v1::RankState state) { ranks.Add(std::move(state)); });
    mesh_.Send(peer, reply);
    return absl::OkStatus();
  }
  for (const wire::v1::RankState& state : message.answer().ranks()) {
    if (state.rank() < 0 || state.rank() >= layout_.size() ||
        layout_.worker_of_rank[state.rank()] != peer) {
      return Invalid("it answered for a rank that is not its own");
    }
  }
  if (message.has_departure()) {
    const int rank = message.departure().rank();
    if (rank < 0 || rank >= layout_.size() ||
        layout_.worker_of_rank[rank] != peer)
      return Invalid("it spoke for a rank that is not its own");
    transfers_.OnGone({rank}, message.departure().fault());
  }
  if (message.notice().last()) peers_gone_.insert(peer);
  if (message.has_notice()) Fail(message.notice().fault());
  if (message.notice().last())
    OnPeerDone(peer, message.notice().fault(), message.notice().deserted());
  if (message.has_answer() || message.notice().last())
    inquiry_.OnAnswer(peer, message.answer());
  return absl::OkStatus();
}

v1::GenerationStatus Generation::AnswerStatusRequest() {
  reporter_.Flush();
  v1::GenerationStatus generation_status = GenerationStatusOf(
      group_.generation(), layout_, members_, queue_, transfers_);
  if (!agreement_.done())
    generation_status.set_awaited_peer(agreement_.awaited());
  return generation_status;
}

void Generation::OnPeerDone(int peer, const v1::Fault& fault, bool deserted) {
  const std::vector<int>& ranks = layout_.ranks_of_worker[peer];
  // Ranks that did not go of themselves went for the fault.
  if (!deserted) return transfers_.OnGone(ranks, fault);
  for (const int rank : ranks) {
    if (!end_.has_value())
      transfers_.OnGone({rank},
                        FaultOfRank(group_.generation(), rank, fault.kind(),
                                    "a rank left the group or died"));
  }
}

// Subgroups.

void Generation::Adopt(Generation& child) {
  if (child.has_closed()) return;
  child.parent_ = this;
  children_.insert(&child);
  for (size_t local = 0; local < members_.size(); ++local) {
    if (members_[local] == nullptr)
      child.DepartWithParent(layout_.local_ranks()[local], v1::Fault::KIND_LEFT,
                             kLeft);
  }
}

void Generation::DepartWithParent(int parent_rank, v1::Fault::Kind kind,
                                  absl::string_view cause) {
  for (size_t local = 0; local < members_.size(); ++local) {
    const int rank = layout_.local_ranks()[local];
    if (members_[local] != nullptr &&
        group_.generation().parent().ranks(rank) == parent_rank)
      Depart(rank, kind, cause);
  }
}

void Generation::FailWithParent(v1::Fault fault) {
  fault.set_cause(Printable(
      absl::StrCat("its parent group ",
                   Quoted(group_.generation().parent().group()), " has ended",
                   fault.cause().empty() ? "" : ": ", fault.cause()),
      2048));
  fault.clear_sequence_number();
  fault.clear_spares_earlier_works();
  Fail(fault);
}

// The end.

void Generation::Blame(int rank, v1::Fault::Kind kind,
                       absl::string_view cause) {
  Fail(FaultOfRank(group_.generation(), rank, kind, cause));
}

void Generation::FailWorker(absl::string_view cause) {
  Fail(MakeFault(v1::Fault::KIND_DEAD, layout_.Top(layout_.local_ranks()),
                 cause));
}

bool Generation::Drain(absl::string_view cause) {
  const std::optional<int64_t> before =
      std::exchange(drained_to_, queue_.head());
  if (!before.has_value()) {
    v1::Fault fault = MakeFault(v1::Fault::KIND_DEAD,
                                layout_.Top(layout_.local_ranks()), cause);
    int64_t horizon = queue_.submitted(0);
    for (size_t local = 1; local < members_.size(); ++local)
      horizon = std::min(horizon, queue_.submitted(local));
    fault.set_sequence_number(horizon);
    fault.set_spares_earlier_works(true);
    Fail(fault);
  }
  Advance();
  return running_ || before != queue_.head();
}

void Generation::Abort(int rank, absl::string_view reason) {
  Blame(rank, v1::Fault::KIND_ABORTED,
        absl::StrCat(
            "a rank aborted",
            reason.empty() ? "" : absl::StrCat(" (", Printable(reason), ")")));
}

void Generation::FailAsReported(int rank, const v1::Fault& reported) {
  std::vector<int> ranks(reported.at_fault().begin(),
                         reported.at_fault().end());
  // A subgroup does not know the size of its top group.
  const int limit =
      group_.generation().has_parent() ? kMaxGroupSize : layout_.size();
  std::erase_if(ranks, [&](int each) { return each < 0 || each >= limit; });
  if (ranks.empty()) ranks = {layout_.Top(rank)};
  const bool known = v1::Fault::Kind_IsValid(reported.kind()) &&
                     reported.kind() != v1::Fault::KIND_UNSPECIFIED;
  v1::Fault fault = MakeFault(known ? reported.kind() : v1::Fault::KIND_ABORTED,
                              std::move(ranks), reported.cause());
  fault.set_deadlock(reported.deadlock());
  for (int i = 0; i < std::min(reported.evidence_size(), kMaxEvidence); ++i)
    fault.add_evidence(Printable(reported.evidence(i), 2048));
  Fail(fault);
}

void Generation::Depart(int rank, v1::Fault::Kind kind,
                        absl::string_view cause) {
  if (end_.has_value()) return;
  const size_t local = layout_.LocalIndex(rank);
  const bool pending =
      queue_.submitted(local) > queue_.head() || transfers_.HasPending(local);
  v1::Fault fault = worker_context_.recent_failures.PassOnBlame(
      group_.generation(), rank,
      FaultOfRank(group_.generation(), rank, kind,
                  absl::StrCat(cause, pending ? ", with works pending" : "")),
      queue_.last_active(local), Now());

  if (pending) return Fail(fault);
  fault.set_sequence_number(queue_.head());
  fault.set_spares_earlier_works(true);
  if (RankConnection* member = std::exchange(members_[local], nullptr))
    member->End(fault);
  for (Generation* child : std::set(children_))
    child->DepartWithParent(rank, kind, cause);
  transfers_.OnGone({rank}, fault);
  Fail(fault);
}

void Generation::Fail(const v1::Fault& fault) {
  if (end_.has_value()) return;
  if (fault.spares_earlier_works()) {
    if (horizon_.Add(fault)) mesh_.Spread(Notice(fault, /*last=*/false));
    return Advance();
  }
  end_ = fault;
  if (!running_) return Close();
  mesh_.Spread(Notice(fault, /*last=*/false));
  head_->Abort();
  mesh_.data().Abort();
}

v1::GenerationFault Generation::NewsOf(const v1::Fault& fault) const {
  v1::GenerationFault news;
  news.set_job(group_.job());
  news.set_group(group_.name());
  news.set_generation_id(group_.generation().id());
  *news.mutable_fault() = fault;
  return news;
}

void Generation::Close() {
  // Ranks that simply finish and leave are no failure.
  const bool failed = !end_->spares_earlier_works() || !idle();
  // The other ends of these transfers must not wait for them.
  if (!transfers_.empty()) end_->clear_spares_earlier_works();
  wire::v1::PeerMessage last_words = Notice(*end_, /*last=*/true);
  last_words.mutable_notice()->set_deserted(!failed);
  mesh_.Close(last_words);
  if (failed) {
    Log(LogLevel::kWarning, "group ", Quoted(group_.name()), " of job ",
        Quoted(group_.job()), " (generation ", group_.generation().number(),
        ") failed: ", DescribeFault(*end_));
    worker_context_.recent_failures.Note(group_, *end_, Now());
    v1::AttachRequest message;
    *message.mutable_fault() = NewsOf(*end_);
    worker_context_.tell_coordinator(std::move(message));
  }
  // After that news, so that the coordinator knows which failure came first.
  if (parent_ != nullptr) parent_->children_.erase(this);
  for (Generation* child : std::exchange(children_, {})) {
    child->parent_ = nullptr;
    if (failed) child->FailWithParent(*end_);
  }

  while (!queue_.empty()) Retire(/*succeeded=*/false);
  transfers_.Close();
  reporter_.Finish(*end_);
  for (RankConnection*& member : members_) {
    if (member != nullptr) std::exchange(member, nullptr)->End(*end_);
  }
  inquiry_.Cancel();
  appeal_.Cancel();
  deadline_timer_.Cancel();
  resume_timer_.Cancel();
  worker_context_.loop.Post(on_over_);
}

}  // namespace muster
