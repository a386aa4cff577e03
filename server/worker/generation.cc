#include "server/worker/generation.h"

#include <algorithm>
#include <utility>

#include "core/base/bytes.h"
#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/transport/gloo_context.h"
#include "core/work/fault.h"

namespace muster {
namespace {

constexpr absl::Duration kInquiryTime = absl::Seconds(1);
// How many quick works may run before other groups get a turn.
constexpr int kWorksPerTurn = 16;

Layout LayoutOf(const v1::Generation& generation, int self) {
  Layout layout = {
      .ranks_of_worker = std::vector<std::vector<int>>(generation.peers_size()),
      .self = self};
  for (const v1::Member& member : generation.members()) {
    layout.worker_of_rank.push_back(member.peer());
    layout.ranks_of_worker[member.peer()].push_back(member.rank());
  }
  return layout;
}

Directory DirectoryOf(const v1::AttachResponse::Assignment& assignment,
                      int self) {
  Directory directory;
  directory.identity.set_job(assignment.group().job());
  directory.identity.set_group(assignment.group().name());
  directory.identity.set_generation_id(assignment.group().generation().id());
  directory.identity.set_secret(assignment.secret());
  directory.identity.set_peer(self);
  for (const v1::Peer& peer : assignment.group().generation().peers())
    directory.peers.push_back({peer.address(), peer.incarnation()});
  return directory;
}

wire::v1::PeerMessage Notice(const v1::Fault& fault, bool last) {
  wire::v1::PeerMessage message;
  *message.mutable_notice()->mutable_fault() = fault;
  message.mutable_notice()->set_last(last);
  return message;
}

}  // namespace

Generation::Generation(const Facilities& facilities,
                       const v1::AttachResponse::Assignment& assignment,
                       int self, std::vector<Member*> members,
                       std::function<void()> on_over)
    : facilities_(facilities),
      group_(assignment.group()),
      layout_(LayoutOf(group_.generation(), self)),
      members_(std::move(members)),
      on_over_(std::move(on_over)),
      timeout_(FromProto(group_.options().timeout())),
      mesh_(facilities.loop, facilities.port, DirectoryOf(assignment, self),
            *this),
      agreement_(
          self, layout_.workers(),
          [this](int peer, absl::string_view head, absl::string_view tail) {
            mesh_.SendEnvelope(peer, head, tail);
          }),
      setting_{layout_, facilities.pool,
               MakeGlooContext(self, layout_.workers(), mesh_.data())},
      queue_(members_.size(), Now()),
      log_(group_, facilities.worker_name, layout_.local_ranks()),
      deadline_timer_(facilities.loop, [this] { CheckDeadlines(); }),
      inquiry_timer_(facilities.loop, [this] { Decide(); }),
      resume_timer_(facilities.loop, [this] { Advance(); }),
      report_timer_(facilities.loop, [this] { Report(/*last=*/false); }) {
  std::vector<int> gone;
  for (size_t local = 0; local < members_.size(); ++local) {
    if (members_[local] == nullptr) {
      gone.push_back(layout_.local_ranks()[local]);
      continue;
    }
    members_[local]->SetTimeout(timeout_);
    members_[local]->Admit(*this, layout_.local_ranks()[local]);
  }
  for (const int rank : gone) Depart(rank, v1::Fault::KIND_DEAD);
}

size_t Generation::LocalIndex(int rank) const {
  const std::vector<int>& ranks = layout_.local_ranks();
  return std::lower_bound(ranks.begin(), ranks.end(), rank) - ranks.begin();
}

// The life of a collective.

void Generation::Submit(int rank, std::unique_ptr<Submission> submission) {
  deadline_timer_.FireBy(submission->time +
                         submission->call.timeout.value_or(timeout_));
  report_timer_.FireBy(submission->time + WorkLog::kReportInterval);
  queue_.Add(LocalIndex(rank), std::move(submission));
  Advance();
}

void Generation::Advance() {
  for (int turn = 0; turn < kWorksPerTurn; ++turn) {
    if (end_.has_value() || running_) return;
    const bool deserted =
        std::all_of(members_.begin(), members_.end(),
                    [](const Member* member) { return member == nullptr; });
    if (queue_.empty() && !deserted) return;
    if (horizon_.Blocks(queue_.head())) {
      end_ = horizon_.fault();
      return Close();
    }
    if (suspicion_.has_value())
      Inquire(*std::exchange(suspicion_, std::nullopt));
    if (inquiry_.has_value() || !AgreeOnHead()) return;

    if (head_->is_quick()) {
      head_->Execute(agreement_.payloads());
      Conclude();
      continue;
    }
    running_ = facilities_.runners.Run([this] {
      head_->Execute(agreement_.payloads());
      facilities_.loop.Post([this] {
        running_ = false;
        Conclude();
        Advance();
      });
    });
    if (!running_)
      FailHere(absl::ResourceExhaustedError("no thread can be started"));
  }
  resume_timer_.FireBy(Now());
}

bool Generation::AgreeOnHead() {
  if (!head_.has_value()) {
    if (!queue_.head_is_complete()) return false;
    head_.emplace(setting_, queue_.head(), queue_.slots().front());
    agreement_.Start(
        head_->digest(), head_->agreed_locally(),
        [this](std::string& payload) { head_->AppendPayload(payload); });
  }
  if (!agreement_.done()) {
    mesh_.Connect(agreement_.awaited());
    return false;
  }
  if (!agreement_.agreed()) Inquire({Findings::Trigger::kMismatch});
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
  if (const std::optional<DataLinks::Loss>& loss = mesh_.data().loss();
      loss.has_value() && !absl::IsResourceExhausted(loss->error)) {
    return Inquire({.trigger = Findings::Trigger::kLostPeer,
                    .lost_peer = loss->peer,
                    .loss = loss->error});
  }
  FailHere(status);
}

void Generation::FailHere(const absl::Status& error) {
  v1::Fault fault = MakeFault(
      v1::Fault::KIND_BROKEN, layout_.local_ranks(),
      absl::StrCat("on worker ", Quoted(worker_name()), ", ", error.message()));
  fault.set_sequence_number(queue_.head());
  Fail(fault);
}

void Generation::Retire(bool succeeded) {
  head_.reset();
  const absl::Time now = Now();
  const int64_t sequence_number = queue_.head();
  const WorkQueue::Slot slot = queue_.Pop(now);
  for (size_t local = 0; succeeded && local < slot.size(); ++local)
    members_[local]->Succeed(slot[local]->id, now - slot[local]->time);
  for (size_t local = 0; local < slot.size(); ++local) {
    if (slot[local] != nullptr)
      log_.Note(local, sequence_number, std::move(*slot[local]), now,
                succeeded);
  }
  if (!queue_.empty()) deadline_timer_.FireBy(now + timeout_);
  report_timer_.FireBy(now + WorkLog::kReportInterval);
}

// Time.

void Generation::Expire(int64_t sequence_number, absl::Duration timeout) {
  if (sequence_number >= queue_.head() && !queue_.empty())
    Inquire({.trigger = Findings::Trigger::kTimeout, .timeout = timeout});
}

void Generation::SetTimeout(absl::Duration timeout) {
  timeout_ = timeout;
  for (Member* member : members_) {
    if (member != nullptr) member->SetTimeout(timeout);
  }
  CheckDeadlines();
}

void Generation::ProposeTimeout(absl::Duration timeout) {
  v1::AttachRequest message;
  v1::UpdateGroupOptionsRequest& update = *message.mutable_update_options();
  update.set_job(group_.job());
  update.set_group(group_.name());
  *update.mutable_options()->mutable_timeout() = ToProto(timeout);
  facilities_.tell_coordinator(std::move(message));
  SetTimeout(timeout);
}

// The timer is only ever moved forward here, so a work that ends in time costs
// no more than a comparison.
void Generation::CheckDeadlines() {
  const auto [deadline, timeout] = queue_.NextDeadline(timeout_);
  if (deadline > Now()) return deadline_timer_.FireBy(deadline);
  Inquire({.trigger = Findings::Trigger::kTimeout, .timeout = timeout});
}

// Inquiries.

void Generation::OnLost(int peer, bool was_up, const absl::Status& error) {
  if (peers_gone_.contains(peer)) return;
  // It is this worker that has no socket to spare.
  if (absl::IsResourceExhausted(error)) return FailHere(error);
  if (inquiry_.has_value()) {
    if (inquiry_->silent.erase(peer) > 0) inquiry_->unreachable[peer] = error;
    return DecideIfAllAnswered();
  }
  // News of a horizon also goes to workers that may have finished and exited.
  if (!was_up && horizon_.fault().has_value()) return;
  Findings findings = {.trigger = Findings::Trigger::kLostPeer,
                       .lost_peer = peer,
                       .loss = error};
  if (queue_.empty()) {
    suspicion_ = std::move(findings);
  } else {
    Inquire(std::move(findings));
  }
}

void Generation::Inquire(Findings findings) {
  if (end_.has_value() || inquiry_.has_value()) return;
  findings.self = layout_.self;
  findings.sequence_number = queue_.head();
  AddRankStates(queue_.head(), [&](wire::v1::RankState state) {
    findings.ranks.push_back(std::move(state));
  });
  wire::v1::PeerMessage question;
  question.mutable_inquiry()->set_sequence_number(queue_.head());
  for (int peer = 0; peer < layout_.workers(); ++peer) {
    if (peer == layout_.self || peers_gone_.contains(peer)) continue;
    findings.silent.insert(peer);
    mesh_.Send(peer, question);
  }
  inquiry_ = std::move(findings);
  inquiry_timer_.FireBy(Now() + kInquiryTime);
  DecideIfAllAnswered();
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
  if (message.notice().last()) peers_gone_.insert(peer);
  if (message.has_notice()) Fail(message.notice().fault());
  if (inquiry_.has_value() &&
      (message.has_answer() || message.notice().last()) &&
      inquiry_->silent.erase(peer) > 0) {
    inquiry_->ranks.insert(inquiry_->ranks.end(),
                           message.answer().ranks().begin(),
                           message.answer().ranks().end());
    DecideIfAllAnswered();
  }
  return absl::OkStatus();
}

void Generation::DecideIfAllAnswered() {
  if (inquiry_->silent.empty()) Decide();
}

void Generation::Decide() {
  if (!end_.has_value()) Fail(Diagnose(*inquiry_, group_.generation()));
}

// The end.

void Generation::Blame(int rank, v1::Fault::Kind kind,
                       absl::string_view cause) {
  Fail(FaultOfRank(group_.generation(), rank, kind, cause));
}

void Generation::Depart(int rank, v1::Fault::Kind kind) {
  if (end_.has_value()) return;
  const size_t local = LocalIndex(rank);
  const absl::string_view what = kind == v1::Fault::KIND_LEFT
                                     ? "a rank left the group"
                                     : "a rank died or exited without leaving";
  const bool pending = queue_.submitted(local) > queue_.head();
  v1::Fault fault = facilities_.recent_failures.PassOnBlame(
      group_.generation(),
      FaultOfRank(group_.generation(), rank, kind,
                  absl::StrCat(what, pending ? ", with works pending" : "")),
      queue_.last_active(local), Now());
  if (pending) return Fail(fault);
  fault.set_sequence_number(queue_.head());
  fault.set_spares_earlier_works(true);
  if (Member* member = std::exchange(members_[local], nullptr))
    member->End(fault);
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

void Generation::Close() {
  mesh_.Close(Notice(*end_, /*last=*/true));
  // Ranks that simply finish and leave are no failure.
  if (!end_->spares_earlier_works() || !queue_.empty()) {
    Log(LogLevel::kWarning, "group ", Quoted(group_.name()), " of job ",
        Quoted(group_.job()), " (generation ", group_.generation().number(),
        ") failed: ", DescribeFault(*end_));
    facilities_.recent_failures.Note(group_, *end_, Now());
    v1::AttachRequest message;
    v1::GenerationFault& news = *message.mutable_fault();
    news.set_job(group_.job());
    news.set_group(group_.name());
    news.set_generation_id(group_.generation().id());
    *news.mutable_fault() = *end_;
    facilities_.tell_coordinator(std::move(message));
  }
  while (!queue_.empty()) Retire(/*succeeded=*/false);
  Report(/*last=*/true);
  for (Member*& member : members_) {
    if (member != nullptr) std::exchange(member, nullptr)->End(*end_);
  }
  for (EventLoop::Timer* timer :
       {&deadline_timer_, &inquiry_timer_, &resume_timer_, &report_timer_})
    timer->Cancel();
  facilities_.loop.Post(on_over_);
}

// The ledger.

void Generation::ReportAgain() {
  log_.Rewind();
  if (!end_.has_value()) report_timer_.FireBy(Now());
}

void Generation::Report(bool last) {
  v1::AttachRequest message;
  *message.mutable_report() = log_.MakeReport(
      queue_, running_, end_.has_value() ? &*end_ : nullptr, Now());
  message.mutable_report()->set_last(last);
  if (!message.report().works().empty() || !message.report().totals().empty())
    facilities_.tell_coordinator(std::move(message));
}

}  // namespace muster
