#ifndef MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_COMMIT_VOTE_H_
#define MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_COMMIT_VOTE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "core/diagnosis/model/job_snapshot.h"
#include "muster/wire/v1/storage.pb.h"
#include "server/coordinator/state/base/step.h"
#include "server/coordinator/state/rendezvous/member_list.h"
#include "server/coordinator/state/rendezvous/submission_counts.h"

namespace muster {

// Collects the votes of a generation's ranks on whether to commit a training
// step.
//
// A step is decided only when all ranks have voted on it. No rank is therefore
// more than one decision behind, and only the latest decision has to be stored.
// A generation's failure is stored too, and a failed generation answers "not
// committed" for every step that it has not decided. Votes are not stored: a
// caller repeats its vote after it reconnects.
class CommitVote {
 public:
  explicit CommitVote(const MemberList& member_list)
      : member_list_(member_list) {
    Reset();
  }
  // Resets the vote for a new generation. No call may be waiting.
  void Reset();
  void Load(wire::v1::StoredDecision decision);

  const wire::v1::StoredDecision& decision() const { return decision_; }
  bool open() const { return !votes_.empty(); }
  int64_t decisions() const { return decisions_; }
  // Returns which ranks have voted and which are missing, if a vote is open.
  std::optional<PendingBarrier> Waiting(absl::Time clock) const;
  absl::Duration LongestWait(absl::Time clock) const {
    return open() ? clock - opened_ : absl::ZeroDuration();
  }

  // `clock` is the value of Leases::clock().
  void Vote(const v1::CommitRequest& request, Caller<v1::CommitResponse> caller,
            absl::Time clock, Step& step);
  // Decides the step once all ranks have voted. Returns a fault if no decision
  // is possible. The caller must then fail the generation.
  std::optional<v1::Fault> Count(bool should_grow, absl::Time clock,
                                 Step& step);
  // Answers all waiting calls with the fault. Call it when the generation
  // fails.
  void Close(Step& step);
  // Fails the waiting call with this id, or all waiting calls if no id is
  // given. Their votes still count.
  void Fail(std::optional<uint64_t> call_id, const absl::Status& error,
            Step& step);

  // Answers a vote from a generation's last decision. `end` is the fault to
  // report if that decision does not cover the vote.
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
