#ifndef MUSTER_CORE_COORDINATION_GROUP_STATE_H_
#define MUSTER_CORE_COORDINATION_GROUP_STATE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/coordination/leases.h"
#include "muster/wire/v1/storage.pb.h"

namespace muster {

// A process's request to be a rank of the next generation. Claims are not
// stored: whoever makes one makes it again after a break.
struct Claim {
  v1::JoinGroupRequest request;
  absl::Time deadline;
  // Either the worker that it came through, or the call that waits.
  std::optional<v1::Peer> worker;
  Caller<v1::JoinGroupResponse> caller;
  // For a subgroup, the number in the top group of each of its ranks.
  std::vector<int> top_ranks;
};

// Tells the process behind `claim` that it gets no rank.
void Refuse(const Claim& claim, const absl::Status& error, const Leases& leases,
            Step& step);

// One group: its latest generation, and the claims for the next. A generation
// forms when every rank is claimed, and a rank can be claimed when no live
// member holds it. Every change is stored and sent to the workers concerned.
class GroupState {
 public:
  using IdSource = std::function<std::string()>;

  GroupState(wire::v1::StoredGroup stored, const Leases& leases,
             const IdSource& new_id);

  const v1::Group& record() const { return stored_.group(); }
  v1::Group Describe(bool with_members) const;
  bool active() const { return record().state() == v1::Group::STATE_ACTIVE; }
  size_t claims() const { return claims_.size(); }
  // Null if there is none. All have its size and its parent.
  const Claim* first_claim() const {
    return claims_.empty() ? nullptr : &claims_.begin()->second;
  }

  void Join(Claim claim, Step& step);
  // Withdraws a claim or marks a member as gone. An unknown id is no error.
  absl::Status Leave(const std::string& member_id, bool through_worker,
                     Step& step);
  // Refuses the claims that `matches` picks.
  void DropClaims(const std::function<bool(const Claim&)>& matches,
                  const absl::Status& error, Step& step);
  void ExpireClaims(Step& step);

  void SetTimeout(const google::protobuf::Duration& timeout, Step& step);
  // Ends the latest generation, unless it has failed already.
  void Fail(const v1::Fault& fault, Step& step);
  // Also refuses all claims.
  void Abort(const v1::Fault& fault, Step& step);

  // The live members on a worker.
  std::vector<int> RanksOn(const std::string& incarnation) const;
  // Brings a worker that has attached up to date, and learns who has left it.
  void Resync(const std::string& incarnation,
              const absl::flat_hash_set<std::string>& member_ids, Step& step);

  void Save(Step& step) const;

 private:
  const v1::Generation& generation() const { return record().generation(); }
  const v1::Member* FindMember(const std::string& id) const;
  std::string Subject() const;
  absl::Status Admissible(Claim& claim) const;
  void Form(Step& step);
  void Admit(const Claim& claim, Step& step) const;
  void IndexMembers();
  std::shared_ptr<const v1::AttachResponse> Assignment() const;
  std::shared_ptr<const v1::AttachResponse> FaultNotice() const;
  void SendToAll(const std::shared_ptr<const v1::AttachResponse>& message,
                 Step& step) const;

  wire::v1::StoredGroup stored_;
  const Leases& leases_;
  const IdSource& new_id_;
  // Of the latest generation.
  absl::flat_hash_map<std::string, int> rank_of_member_;
  int members_left_ = 0;

  std::map<int, Claim> claims_;
  // No claim is due before this.
  absl::Time next_deadline_ = absl::InfiniteFuture();
  // The ranks that stopped waiting for the others, and so are not to blame.
  std::set<int> gave_up_;
};

}  // namespace muster

#endif  // MUSTER_CORE_COORDINATION_GROUP_STATE_H_
