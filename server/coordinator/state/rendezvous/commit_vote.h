#ifndef MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_COMMIT_VOTE_H_
#define MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_COMMIT_VOTE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "core/diagnosis/job_snapshot.h"
#include "muster/wire/v1/storage.pb.h"
#include "server/coordinator/state/base/step.h"
#include "server/coordinator/state/rendezvous/member_list.h"
#include "server/coordinator/state/rendezvous/submission_counts.h"

namespace muster {

// The votes of a generation's ranks on whether a step counts.
//
// A step is decided only when all ranks have voted on it, so no rank is ever
// more than one decision behind, and the latest is all that needs storing. A
// generation that has failed, which is stored too, says no to whatever it has
// not decided. Votes are not stored: a caller repeats its own after a break.
class CommitVote {
 public:
  explicit CommitVote(const MemberList& member_list)
      : member_list_(member_list) {
    Reset();
  }
  // For a new generation. Nobody may be waiting.
  void Reset();
  void Load(wire::v1::StoredDecision decision);

  const wire::v1::StoredDecision& decision() const { return decision_; }
  bool open() const { return !votes_.empty(); }
  int64_t decisions() const { return decisions_; }
  // Who waits for whose vote.
  std::optional<PendingBarrier> Waiting(absl::Time clock) const;
  absl::Duration LongestWait(absl::Time clock) const {
    return open() ? clock - opened_ : absl::ZeroDuration();
  }

  // `clock` is that of the leases.
  void Vote(const v1::CommitRequest& request, Caller<v1::CommitResponse> caller,
            absl::Time clock, Step& step);
  // Decides if all have voted. Returns a fault if they never will, and the
  // generation must end for it.
  std::optional<v1::Fault> Count(bool should_grow, absl::Time clock,
                                 Step& step);
  // The generation has failed.
  void Close(Step& step);
  // Fails the call with this id if it waits, or else all calls. Votes stay.
  void Fail(std::optional<uint64_t> call_id, const absl::Status& error,
            Step& step);

  // The answer of a generation that is over, given its last decision.
  static absl::StatusOr<v1::CommitResponse> Recall(
      const wire::v1::StoredDecision& last, const v1::CommitRequest& request,
      const v1::Fault& end);

 private:
  // A step and an attempt.
  using Question = std::pair<int64_t, int64_t>;
  struct Choice {
    Question question;
    bool success;
  };

  std::optional<v1::Fault> FindAbsence(absl::Time clock) const;
  std::optional<v1::Fault> FindDisagreement() const;
  void Answer(const v1::CommitResponse& answer, Step& step);

  const MemberList& member_list_;
  wire::v1::StoredDecision decision_;
  int64_t decisions_ = 0;
  // By rank.
  std::map<int, Choice> votes_;
  SubmissionCounts submitted_;
  absl::Time opened_;
  std::map<uint64_t, Caller<v1::CommitResponse>> waiting_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_COMMIT_VOTE_H_
