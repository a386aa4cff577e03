#include "server/coordinator/state/rendezvous/commit_vote.h"

#include <vector>

#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/work/fault.h"
#include "server/coordinator/state/rendezvous/join_claim.h"

namespace muster {
namespace {

// Whether `decision` settles the request's step and attempt, or a later one.
bool Covers(const wire::v1::StoredDecision& decision,
            const v1::CommitRequest& request) {
  return decision.has_answer() && (request.step() < decision.step() ||
                                   (request.step() == decision.step() &&
                                    (decision.answer().committed() ||
                                     request.attempt() <= decision.attempt())));
}

v1::CommitResponse No(const v1::Fault& why) {
  v1::CommitResponse answer;
  *answer.mutable_fault() = why;
  return answer;
}

}  // namespace

void CommitVote::Reset() {
  const v1::Generation& generation = member_list_.group().generation();
  decision_.Clear();
  decision_.set_generation_id(generation.id());
  if (generation.has_committed_step())
    decision_.set_committed_step(generation.committed_step());
  votes_.clear();
  submitted_ = {};
}

void CommitVote::Load(wire::v1::StoredDecision decision) {
  if (decision.generation_id() == decision_.generation_id())
    decision_ = std::move(decision);
}

absl::StatusOr<v1::CommitResponse> CommitVote::Recall(
    const wire::v1::StoredDecision& last, const v1::CommitRequest& request,
    const v1::Fault& end) {
  if (!Covers(last, request)) return No(end);
  if (request.step() == last.step() && request.attempt() >= last.attempt())
    return last.answer();
  return absl::FailedPreconditionError(absl::StrCat(
      "the vote is on step ", request.step(),
      ", but the generation has since decided step ", last.step(),
      request.step() == last.step() ? " again"
                                    : "; step numbers must not decrease"));
}

void CommitVote::Vote(const v1::CommitRequest& request,
                      Caller<v1::CommitResponse> caller, absl::Time clock,
                      Step& step) {
  const v1::Generation& generation = member_list_.group().generation();
  if (request.rank() < 0 || request.rank() >= member_list_.size())
    return step.Reply(std::move(caller),
                      Invalid("rank is ", request.rank(),
                              ", but the generation has ranks 0 to ",
                              member_list_.size() - 1));
  if (generation.has_fault() || Covers(decision_, request))
    return step.Reply(std::move(caller),
                      Recall(decision_, request, generation.fault()));

  if (const absl::Status status = submitted_.Add(
          request, TopRank(member_list_.members()[request.rank()]));
      !status.ok())
    return step.Reply(std::move(caller), status);
  if (request.pending())
    return step.Reply(std::move(caller), v1::CommitResponse());

  if (!open()) opened_ = clock;
  const Question question = {request.step(), request.attempt()};
  Choice& choice =
      votes_.try_emplace(request.rank(), Choice{question, true}).first->second;
  if (choice.question != question) {
    return step.Reply(std::move(caller),
                      absl::FailedPreconditionError(absl::StrCat(
                          "rank ", request.rank(), " has voted on step ",
                          choice.question.first, ", which is still open")));
  }
  choice.success &= request.success();
  const uint64_t id = caller.id;
  waiting_.emplace(id, std::move(caller));
}

std::optional<PendingBarrier> CommitVote::Waiting(absl::Time clock) const {
  if (!open()) return std::nullopt;
  PendingBarrier barrier = {TopOf(member_list_.group()).group(),
                            LongestWait(clock)};
  for (const v1::Member& member : member_list_.members()) {
    if (votes_.contains(member.rank())) {
      barrier.present.emplace_back(TopRank(member), member.process());
    } else {
      barrier.absent.push_back(TopRank(member));
    }
  }
  return barrier;
}

std::optional<v1::Fault> CommitVote::FindAbsence(absl::Time clock) const {
  const absl::Duration timeout =
      FromProto(member_list_.group().options().timeout());
  const bool late = clock >= opened_ + timeout;
  if (!late && member_list_.left() == 0) return std::nullopt;
  std::vector<int> dead;
  std::vector<int> left;
  std::vector<int> slow;
  for (const v1::Member& member : member_list_.members()) {
    if (votes_.contains(member.rank())) continue;
    (!member.left()                        ? slow
     : member.gone() && !member.finished() ? dead
                                           : left)
        .push_back(member.rank());
  }
  const auto blame = [&](v1::Fault::Kind kind, const std::vector<int>& ranks,
                         absl::string_view what) {
    std::vector<int> top_ranks;
    top_ranks.reserve(ranks.size());
    for (const int rank : ranks)
      top_ranks.push_back(TopRank(member_list_.members()[rank]));
    v1::Fault fault = MakeFault(
        kind, top_ranks,
        absl::StrCat(what, " on step ", votes_.begin()->second.question.first));
    for (size_t i = 0; i < ranks.size(); ++i)
      AddEvidence(fault, {top_ranks[i]},
                  DescribeProcess(member_list_.members()[ranks[i]].process()));
    return fault;
  };
  if (!dead.empty())
    return blame(v1::Fault::KIND_DEAD, dead, "a rank died before it voted");
  if (!left.empty())
    return blame(v1::Fault::KIND_LEFT, left, "a rank left before it voted");
  if (!late) return std::nullopt;
  return blame(v1::Fault::KIND_TIMEOUT, slow,
               absl::StrCat("not all ranks voted within ",
                            absl::FormatDuration(timeout)));
}

std::optional<v1::Fault> CommitVote::FindDisagreement() const {
  std::map<Question, std::vector<int>> by_question;
  for (const auto& [rank, choice] : votes_)
    by_question[choice.question].push_back(
        TopRank(member_list_.members()[rank]));
  if (by_question.size() == 1) return std::nullopt;
  std::vector<std::vector<int>> sides;
  sides.reserve(by_question.size());
  for (const auto& [question, ranks] : by_question) sides.push_back(ranks);
  v1::Fault fault = MakeFault(v1::Fault::KIND_MISMATCH, Minority(sides),
                              "the ranks voted on different steps");
  for (const auto& [question, ranks] : by_question)
    AddEvidence(
        fault, ranks,
        absl::StrCat("step ", question.first, ", attempt ", question.second));
  return fault;
}

std::optional<v1::Fault> CommitVote::Count(bool should_grow, absl::Time clock,
                                           Step& step) {
  if (std::optional<v1::Fault> fault =
          submitted_.FindMismatch(member_list_.size()))
    return fault;
  if (!open()) return std::nullopt;
  if (std::ssize(votes_) < member_list_.size()) return FindAbsence(clock);
  if (std::optional<v1::Fault> fault = FindDisagreement()) return fault;

  std::vector<int> against;
  for (const auto& [rank, choice] : votes_) {
    if (!choice.success)
      against.push_back(TopRank(member_list_.members()[rank]));
  }
  v1::CommitResponse answer;
  if (!against.empty())
    answer = No(MakeFault(v1::Fault::KIND_ABORTED, against,
                          "not all ranks voted success"));
  answer.set_committed(against.empty());
  answer.set_should_grow(should_grow);
  decision_.set_step(votes_.begin()->second.question.first);
  decision_.set_attempt(votes_.begin()->second.question.second);
  if (answer.committed()) decision_.set_committed_step(decision_.step());
  *decision_.mutable_answer() = answer;
  ++decisions_;
  step.writes.push_back({RowKey(RowKind::kDecision, member_list_.group().job(),
                                member_list_.group().name()),
                         decision_.SerializeAsString()});
  Answer(answer, step);
  return std::nullopt;
}

void CommitVote::Close(Step& step) {
  Answer(No(member_list_.group().generation().fault()), step);
}

void CommitVote::Answer(const v1::CommitResponse& answer, Step& step) {
  votes_.clear();
  submitted_ = {};
  for (auto& [id, caller] : std::exchange(waiting_, {}))
    step.Reply(std::move(caller), answer);
}

void CommitVote::Fail(std::optional<uint64_t> call_id,
                      const absl::Status& error, Step& step) {
  if (!call_id.has_value()) {
    for (auto& [id, caller] : std::exchange(waiting_, {}))
      step.Reply(std::move(caller), error);
  } else if (const auto call = waiting_.extract(*call_id)) {
    step.Reply(std::move(call.mapped()), error);
  }
}

}  // namespace muster
