#ifndef MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_GROUP_STATE_H_
#define MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_GROUP_STATE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "muster/wire/v1/storage.pb.h"
#include "server/coordinator/state/rendezvous/commit_vote.h"
#include "server/coordinator/state/rendezvous/join_queue.h"

namespace muster {

// What a worker that attaches says of its members.
struct ReportedMembers {
  absl::flat_hash_set<std::string> members;
  absl::flat_hash_set<std::string> lingering;
  // What it tells need not be stored, and is not while the disk is full.
  bool may_store;
};

// One group: its latest generation with its votes, and the claims for the next.
// Every change of generation or fate is stored and sent to the workers
// concerned.
class GroupState {
 public:
  using IdSource = std::function<std::string()>;

  GroupState(wire::v1::StoredGroup stored, const Leases& leases,
             const IdSource& new_id);

  const v1::Group& record() const { return stored_.group(); }
  v1::Group Describe(bool with_members) const;
  GroupView View(absl::Time now) const;
  // Of a claim or a vote that others hold up.
  absl::Duration LongestWait(absl::Time now) const;
  bool active() const { return record().state() == v1::Group::STATE_ACTIVE; }
  // Whether it has members that count on it: in a generation, or between two.
  bool alive() const {
    return active() || (record().has_elasticity() &&
                        member_list_.gone() < member_list_.size());
  }
  // Whether anyone is known to use it now.
  bool in_use() const {
    return pending() || (alive() && record().generation().peers_size() > 0);
  }
  // Whether it has claims or votes, and so needs Tick().
  bool pending() const {
    return join_queue_.first() != nullptr || commit_vote_.open();
  }
  JoinQueue& join_queue() { return join_queue_; }
  CommitVote& commit_vote() { return commit_vote_; }

  void Join(JoinClaim claim, Step& step);
  // Withdraws a claim, or marks a member. An unknown id is no error.
  absl::Status Leave(const v1::LeaveGroupRequest& request, bool through_worker,
                     Step& step);
  v1::PollGroupResponse Poll(const std::string& member_id, Step& step);
  // The last step that was committed, unless that run has finished.
  std::optional<int64_t> committed_step() const;
  void Commit(const v1::CommitRequest& request,
              Caller<v1::CommitResponse> caller, Step& step);
  // Decides, forms and refuses whatever is due.
  void Tick(Step& step);

  void SetTimeout(const google::protobuf::Duration& timeout, Step& step);
  // Ends the latest generation, unless it has failed already.
  void Fail(const v1::Fault& fault, Step& step);
  // Also refuses all claims.
  void Abort(const v1::Fault& fault, Step& step);

  // A worker's lease has ended.
  void Lose(const Leases::Loss& loss, Step& step);
  // Brings a worker that has attached up to date, and learns who has left it.
  void Resync(const std::string& incarnation, const ReportedMembers& reported,
              Step& step);

  void Save(Step& step) const;

 private:
  const v1::Generation& generation() const { return record().generation(); }
  bool should_grow() const;
  void Rejoin(const JoinClaim& claim, const v1::Member& member,
              Step& step) const;
  // With no `going`, the member keeps its place. Returns whether that is worth
  // storing.
  bool Depart(int rank, std::optional<Departure> going, Step& step);
  void DismissSpares(Step& step);
  void DropSilentMembers(Step& step);
  v1::Generation NextGeneration(const std::vector<JoinClaim>& claims) const;
  void Form(const std::vector<JoinClaim>& claims, Step& step);
  void Admit(const JoinClaim& claim, int rank, Step& step) const;
  std::shared_ptr<const v1::AttachResponse> Assignment() const;
  std::shared_ptr<const v1::AttachResponse> FaultNotice() const;
  void SendToAll(const std::shared_ptr<const v1::AttachResponse>& message,
                 Step& step) const;

  wire::v1::StoredGroup stored_;
  const Leases& leases_;
  const IdSource& new_id_;
  MemberList member_list_{*stored_.mutable_group()};
  JoinQueue join_queue_{member_list_, leases_};
  CommitVote commit_vote_{member_list_};
  // Kept until the group is next saved: after a restart, each of its workers
  // asks for it.
  mutable std::shared_ptr<const v1::AttachResponse> assignment_;
  // When each member last polled, on the leases' clock.
  std::vector<absl::Time> polled_;
  absl::Time last_poll_ = leases_.clock();
  absl::Time next_silence_check_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_GROUP_STATE_H_
