#ifndef MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_JOIN_QUEUE_H_
#define MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_JOIN_QUEUE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/diagnosis/job_snapshot.h"
#include "server/coordinator/state/rendezvous/join_claim.h"
#include "server/coordinator/state/rendezvous/member_list.h"

namespace muster {

// The claims for a group's next generation, and the rule for when that forms.
//
// A group of fixed size forms when every rank is claimed, and a rank can be
// claimed when no live member holds it.
//
// An elastic group tells survivors, who were in the latest generation, from
// newcomers. It forms when it has its least size and every member has claimed
// or is gone. Survivors wait for a silent member as long as a work would, and
// no longer. Newcomers alone also sit out the last call. If no claimant has the
// state, all wait a lease for the members that are only out of touch.
class JoinQueue {
 public:
  JoinQueue(const MemberList& member_list, const Leases& leases)
      : member_list_(member_list), leases_(leases) {}

  // Null if there is none. All have its sizes and its parent.
  const JoinClaim* first() const {
    return claims_.empty() ? nullptr : &claims_.begin()->second;
  }
  int survivors() const { return survivors_; }
  // Those of an elastic group only.
  int newcomers() const;
  // Sets `waiting`, `newcomers` and, before any generation, the sizes.
  void Describe(v1::Group& group) const;

  // Who waits for whom. Spares, and newcomers to a running group, hold nothing
  // up.
  std::optional<PendingBarrier> Waiting(absl::Time now) const;
  absl::Duration LongestWait(absl::Time now) const;
  // What the claims that last timed out were told, unless a generation has
  // formed since.
  const std::optional<JoinFailure>& last_timeout() const {
    return last_timeout_;
  }

  // As in GroupView.
  absl::Time rerun_time() const { return rerun_time_; }

  // Takes the claim in, or refuses it.
  void Add(JoinClaim claim, Step& step);
  // Refuses the claims that `matches` picks.
  void Drop(const std::function<bool(const JoinClaim&)>& matches,
            const absl::Status& error, Step& step);
  void Expire(Step& step);
  // The claims of the next generation by rank, or none if it cannot form yet.
  std::vector<JoinClaim> TakeGeneration();

  // Whether the claimant lacks the state of the latest generation.
  bool IsNew(const JoinClaim& claim) const;
  // To be called when the lineup has a new generation.
  void Recount();

 private:
  using Claims = std::map<int64_t, JoinClaim>;

  const v1::Group& group() const { return member_list_.group(); }
  bool elastic() const {
    return first() != nullptr && first()->request.has_elasticity();
  }
  const v1::Member* PastOf(const JoinClaim& claim) const {
    return member_list_.FindLineage(claim.request.lineage().id());
  }
  absl::Status CheckAgreement(const JoinClaim& claim) const;
  absl::Status CheckRank(const JoinClaim& claim) const;
  JoinClaim Remove(Claims::iterator entry);
  std::vector<int> Awaited() const;
  bool ElasticIsReady();
  std::vector<int> Unclaimed() const;
  v1::Fault Lateness() const;

  const MemberList& member_list_;
  const Leases& leases_;
  // By rank, or in an elastic group by arrival.
  Claims claims_;
  absl::flat_hash_map<std::string, int64_t> by_lineage_;
  int64_t arrivals_ = 0;
  int survivors_ = 0;
  // On the leases' clock: when the first survivor came, and since when all is
  // ready but the state.
  absl::Time survivors_since_ = absl::InfiniteFuture();
  absl::Time ready_since_ = absl::InfiniteFuture();
  // No claim is due before this.
  absl::Time next_deadline_ = absl::InfiniteFuture();
  // The ranks that stopped waiting for the others, and so are not to blame.
  std::set<int> gave_up_;
  std::optional<JoinFailure> last_timeout_;
  absl::Time rerun_time_ = absl::InfinitePast();
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_JOIN_QUEUE_H_
