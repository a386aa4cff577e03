#include "core/coordination/group_state.h"

#include <algorithm>
#include <utility>

#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/coordination/subgroups.h"
#include "core/work/fault.h"

namespace muster {

void Refuse(const Claim& claim, const absl::Status& error, const Leases& leases,
            Step& step) {
  if (!claim.worker.has_value()) return step.Reply(claim.caller, error);
  auto message = std::make_shared<v1::AttachResponse>();
  message->mutable_refused_join()->set_member_id(claim.request.member_id());
  *message->mutable_refused_join()->mutable_refusal() = ToRefusal(error);
  leases.Send(claim.worker->incarnation(), std::move(message), step);
}

GroupState::GroupState(wire::v1::StoredGroup stored, const Leases& leases,
                       const IdSource& new_id)
    : stored_(std::move(stored)), leases_(leases), new_id_(new_id) {
  IndexMembers();
}

void GroupState::IndexMembers() {
  rank_of_member_.clear();
  members_left_ = 0;
  for (const v1::Member& member : generation().members()) {
    rank_of_member_[member.id()] = member.rank();
    members_left_ += member.left() ? 1 : 0;
  }
}

const v1::Member* GroupState::FindMember(const std::string& id) const {
  const auto found = rank_of_member_.find(id);
  return found == rank_of_member_.end() ? nullptr
                                        : &generation().members(found->second);
}

std::string GroupState::Subject() const {
  return absl::StrCat("group ", Quoted(record().name()), " of job ",
                      Quoted(record().job()));
}

v1::Group GroupState::Describe(bool with_members) const {
  v1::Group group = record();
  for (const auto& [rank, claim] : claims_) group.add_waiting(rank);
  if (!with_members && group.has_generation()) {
    group.mutable_generation()->clear_members();
    group.mutable_generation()->clear_peers();
    if (group.generation().has_parent())
      group.mutable_generation()->mutable_parent()->clear_ranks();
  }
  return group;
}

void GroupState::Save(Step& step) const {
  step.writes.push_back(
      {RowKey(RowKind::kGroup, record().job(), record().name()),
       stored_.SerializeAsString()});
}

absl::Status GroupState::Admissible(Claim& claim) const {
  v1::JoinGroupRequest& request = claim.request;
  if (request.size() == 0 && record().declared())
    request.set_size(record().size());
  if (request.size() == 0)
    return Invalid("size is 0, and ", Subject(), " was not declared with one");
  if (request.rank() >= request.size())
    return Invalid("rank is ", request.rank(),
                   ", but the group has ranks 0 to ", request.size() - 1);

  // The size is open only for the first claim after a generation has broken up.
  const bool size_is_fixed = record().declared() || !claims_.empty() ||
                             (active() && members_left_ == 0);
  const int size = claims_.empty() ? record().size()
                                   : claims_.begin()->second.request.size();
  if (size_is_fixed && request.size() != size) {
    return absl::FailedPreconditionError(
        absl::StrCat(Subject(), " has size ", size, ", but rank ",
                     request.rank(), " (", DescribeProcess(request.process()),
                     ") joins with size ", request.size()));
  }
  if (!claims_.empty() &&
      claims_.begin()->second.worker.has_value() != claim.worker.has_value()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the ranks of ", Subject(), " must all join through workers, or none"));
  }

  if (!claims_.empty() && first_claim()->request.parent().SerializeAsString() !=
                              request.parent().SerializeAsString()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the ranks of ", Subject(),
                     " disagree on its parent or its ranks there: rank ",
                     first_claim()->request.rank(), " says ",
                     DescribeParent(first_claim()->request), ", and rank ",
                     request.rank(), " says ", DescribeParent(request)));
  }

  const v1::Process* holder = nullptr;
  if (const auto other = claims_.find(request.rank()); other != claims_.end()) {
    if (other->second.request.member_id() != request.member_id())
      holder = &other->second.request.process();
  } else if (active() && request.rank() < generation().members_size()) {
    // A member whose worker is out of touch may be dead, and its rank
    // restarted.
    const v1::Member& member = generation().members(request.rank());
    if (!member.left() &&
        (!member.has_peer() ||
         leases_.IsConnected(generation().peers(member.peer()).incarnation())))
      holder = &member.process();
  }
  if (holder == nullptr) return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat(
      "rank ", request.rank(), " of ", Subject(), " is claimed twice: first ",
      DescribeProcess(*holder), ", then ", DescribeProcess(request.process())));
}

void GroupState::Join(Claim claim, Step& step) {
  if (const v1::Member* member = FindMember(claim.request.member_id())) {
    // A retry, whose answer was lost.
    if (member->rank() != claim.request.rank() ||
        member->has_peer() != claim.worker.has_value()) {
      return Refuse(claim, Invalid("member_id belongs to another member"),
                    leases_, step);
    }
    if (generation().has_fault())
      return Refuse(claim,
                    FaultError("joining " + Subject(), generation().fault()),
                    leases_, step);
    if (member->left())
      return Refuse(claim,
                    Invalid("member_id belongs to a member that has left"),
                    leases_, step);
    if (claim.worker.has_value())
      return leases_.Send(claim.worker->incarnation(), Assignment(), step);
    return Admit(claim, step);
  }
  if (const absl::Status status = Admissible(claim); !status.ok())
    return Refuse(claim, status, leases_, step);

  const int rank = claim.request.rank();
  const int size = claim.request.size();
  if (const auto earlier = claims_.extract(rank);
      earlier && !claim.worker.has_value()) {
    Refuse(earlier.mapped(),
           absl::AbortedError("a retry of this call has taken its place"),
           leases_, step);
  }
  if (claims_.empty()) gave_up_.clear();
  gave_up_.erase(rank);
  next_deadline_ = std::min(next_deadline_, claim.deadline);
  claims_.emplace(rank, std::move(claim));
  if (!record().has_generation()) stored_.mutable_group()->set_size(size);
  if (std::ssize(claims_) == size) Form(step);
  ExpireClaims(step);
}

void GroupState::Form(Step& step) {
  if (active()) {
    std::vector<int> replaced;
    for (const v1::Member& member : generation().members()) {
      if (!member.left()) replaced.push_back(TopRank(member));
    }
    Fail(MakeFault(v1::Fault::KIND_ABORTED, replaced,
                   "a new generation has formed without these members"),
         step);
  }
  v1::Generation next;
  next.set_number(generation().number() + 1);
  next.set_id(new_id_());
  if (first_claim()->request.has_parent())
    *next.mutable_parent() = first_claim()->request.parent();
  absl::flat_hash_map<std::string, int> peer_index;
  absl::Duration timeout = absl::InfiniteDuration();
  for (const auto& [rank, claim] : claims_) {
    v1::Member& member = *next.add_members();
    member.set_id(claim.request.member_id());
    member.set_rank(rank);
    if (next.has_parent()) member.set_top_rank(claim.top_ranks[rank]);
    *member.mutable_process() = claim.request.process();
    if (claim.request.options().has_timeout())
      timeout = std::min(timeout, FromProto(claim.request.options().timeout()));
    if (!claim.worker.has_value()) continue;
    const auto [entry, is_new] =
        peer_index.try_emplace(claim.worker->incarnation(), next.peers_size());
    if (is_new) *next.add_peers() = *claim.worker;
    member.set_peer(entry->second);
  }

  v1::Group& group = *stored_.mutable_group();
  if (!group.declared() && timeout != absl::InfiniteDuration())
    *group.mutable_options()->mutable_timeout() = ToProto(timeout);
  group.set_size(next.members_size());
  group.set_state(v1::Group::STATE_ACTIVE);
  *group.mutable_generation() = std::move(next);
  stored_.set_secret(new_id_());
  IndexMembers();
  Save(step);
  SendToAll(Assignment(), step);
  for (const auto& [rank, claim] : std::exchange(claims_, {})) {
    if (!claim.worker.has_value()) Admit(claim, step);
  }
}

void GroupState::Admit(const Claim& claim, Step& step) const {
  v1::JoinGroupResponse response;
  *response.mutable_group() = record();
  response.set_rank(claim.request.rank());
  response.set_member_id(claim.request.member_id());
  step.Reply(claim.caller, std::move(response));
}

absl::Status GroupState::Leave(const std::string& member_id,
                               bool through_worker, Step& step) {
  const v1::Member* member = FindMember(member_id);
  if (member == nullptr) {
    DropClaims(
        [&](const Claim& claim) {
          return claim.request.member_id() == member_id;
        },
        absl::CancelledError("the member has left"), step);
    return absl::OkStatus();
  }
  if (member->has_peer() && !through_worker)
    return absl::FailedPreconditionError(
        "the member joined through a worker, and leaves through it");
  if (!active() || member->left()) return absl::OkStatus();
  stored_.mutable_group()
      ->mutable_generation()
      ->mutable_members(member->rank())
      ->set_left(true);
  if (++members_left_ == generation().members_size())
    stored_.mutable_group()->set_state(v1::Group::STATE_ENDED);
  // Storing the group for each rank would cost the square of its size, and
  // workers tell who is left whenever they attach.
  if (!through_worker || !active()) Save(step);
  return absl::OkStatus();
}

void GroupState::DropClaims(const std::function<bool(const Claim&)>& matches,
                            const absl::Status& error, Step& step) {
  std::erase_if(claims_, [&](const auto& entry) {
    if (!matches(entry.second)) return false;
    Refuse(entry.second, error, leases_, step);
    return true;
  });
}

void GroupState::ExpireClaims(Step& step) {
  if (claims_.empty() || step.now < next_deadline_) return;
  std::vector<int> absent;
  for (int rank = 0; rank < claims_.begin()->second.request.size(); ++rank) {
    if (!claims_.contains(rank) && !gave_up_.contains(rank))
      absent.push_back(rank);
  }
  if (absent.empty()) absent.assign(gave_up_.begin(), gave_up_.end());
  if (const std::vector<int>& top_ranks = first_claim()->top_ranks;
      !top_ranks.empty()) {
    for (int& rank : absent) rank = top_ranks[rank];
  }

  next_deadline_ = absl::InfiniteFuture();
  for (const auto& [rank, claim] : claims_) {
    if (claim.deadline <= step.now) {
      gave_up_.insert(rank);
    } else {
      next_deadline_ = std::min(next_deadline_, claim.deadline);
    }
  }
  const v1::Fault fault = MakeFault(v1::Fault::KIND_TIMEOUT, std::move(absent),
                                    "not all ranks joined in time");
  DropClaims([&](const Claim& claim) { return claim.deadline <= step.now; },
             FaultError("joining " + Subject(), fault), step);
}

void GroupState::SetTimeout(const google::protobuf::Duration& timeout,
                            Step& step) {
  *stored_.mutable_group()->mutable_options()->mutable_timeout() = timeout;
  Save(step);
  if (!active()) return;
  auto message = std::make_shared<v1::AttachResponse>();
  message->mutable_options()->set_generation_id(generation().id());
  *message->mutable_options()->mutable_options() = record().options();
  SendToAll(message, step);
}

void GroupState::Fail(const v1::Fault& fault, Step& step) {
  if (!record().has_generation() || generation().has_fault()) return;
  stored_.mutable_group()->set_state(v1::Group::STATE_FAILED);
  *stored_.mutable_group()->mutable_generation()->mutable_fault() = fault;
  Save(step);
  SendToAll(FaultNotice(), step);
}

void GroupState::Abort(const v1::Fault& fault, Step& step) {
  if (active()) Fail(fault, step);
  DropClaims([](const Claim&) { return true; },
             FaultError("joining " + Subject(), fault), step);
}

std::vector<int> GroupState::RanksOn(const std::string& incarnation) const {
  std::vector<int> ranks;
  if (!active()) return ranks;
  const auto& peers = generation().peers();
  const auto peer =
      std::find_if(peers.begin(), peers.end(), [&](const v1::Peer& other) {
        return other.incarnation() == incarnation;
      });
  if (peer == peers.end()) return ranks;
  for (const v1::Member& member : generation().members()) {
    if (member.peer() == peer - peers.begin() && !member.left())
      ranks.push_back(member.rank());
  }
  return ranks;
}

void GroupState::Resync(const std::string& incarnation,
                        const absl::flat_hash_set<std::string>& member_ids,
                        Step& step) {
  if (generation().has_fault() &&
      std::any_of(member_ids.begin(), member_ids.end(),
                  [&](const std::string& id) { return FindMember(id); })) {
    leases_.Send(incarnation, FaultNotice(), step);
  }
  const std::vector<int> ranks = RanksOn(incarnation);
  if (!ranks.empty()) leases_.Send(incarnation, Assignment(), step);
  for (const int rank : ranks) {
    const std::string& id = generation().members(rank).id();
    if (!member_ids.contains(id))
      Leave(id, /*through_worker=*/true, step).IgnoreError();
  }
}

std::shared_ptr<const v1::AttachResponse> GroupState::Assignment() const {
  auto message = std::make_shared<v1::AttachResponse>();
  *message->mutable_assignment()->mutable_group() = record();
  message->mutable_assignment()->set_secret(stored_.secret());
  return message;
}

std::shared_ptr<const v1::AttachResponse> GroupState::FaultNotice() const {
  auto message = std::make_shared<v1::AttachResponse>();
  message->mutable_fault()->set_generation_id(generation().id());
  *message->mutable_fault()->mutable_fault() = generation().fault();
  return message;
}

void GroupState::SendToAll(
    const std::shared_ptr<const v1::AttachResponse>& message,
    Step& step) const {
  for (const v1::Peer& peer : generation().peers())
    leases_.Send(peer.incarnation(), message, step);
}

}  // namespace muster
