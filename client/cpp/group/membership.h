#ifndef MUSTER_CLIENT_CPP_GROUP_MEMBERSHIP_H_
#define MUSTER_CLIENT_CPP_GROUP_MEMBERSHIP_H_

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "client/cpp/common/fork_guard.h"
#include "client/cpp/group/callback_groups.h"
#include "client/cpp/group/callback_lists.h"
#include "client/cpp/group/commit_client.h"
#include "client/cpp/group/join_state.h"
#include "client/cpp/works/pending_works.h"

namespace muster {

// One rank's part in a generation, from joining to leaving, however it reaches
// its worker. Thread-safe.
class Membership : public std::enable_shared_from_this<Membership> {
 public:
  virtual ~Membership() = default;

  const JoinState& join_state() const { return join_state_; }
  const v1::Seat& seat() const { return join_state_.seat; }
  virtual absl::Duration timeout() const = 0;

  // `call` has no operands yet: `tensors` become those.
  Work Submit(Call call, TensorList tensors, CallSite site);
  Work Refuse(absl::string_view op_type, const absl::Status& error) const;

  absl::Status SetTimeout(absl::Duration timeout);
  void Abort(absl::string_view reason);
  // Returns once the worker has let go. Must be called before the last
  // reference is dropped.
  void Leave();

  // Leaves the generation but not the group, and returns what to join the next
  // with.
  absl::StatusOr<JoinState> Withdraw(const ReformOptions& options);
  absl::StatusOr<Decision> Commit(int64_t step, bool success);
  absl::StatusOr<int> CountNewcomers();

  // Makes the works of `subgroup`, which has none yet, count for Commit().
  void Adopt(const std::shared_ptr<Membership>& subgroup);
  // The same for one of its CallbackGroups. A failure there also ends this one.
  void AdoptForCallbacks(const std::shared_ptr<Membership>& subgroup);

  // See Group::state_lost(). The check fails while that is true.
  bool state_lost() const { return state_lost_; }
  absl::Status CheckState() const;
  void MarkRestored();

  // Whether the generation is still running, as far as this rank knows.
  bool is_active();

  // How many subgroups of these ranks it has asked for, this one included.
  absl::StatusOr<int> CountSubgroup(const std::vector<int>& ranks);

 protected:
  using WorkList = std::vector<std::shared_ptr<PendingWork>>;

  explicit Membership(JoinState join_state);

  // There may be a work in the backlog that can go to the worker.
  virtual void Pump() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  virtual void Await(PendingWork& work, absl::Time deadline) {
    work.WorkState::Await(deadline);
  }
  // A work has completed without any news from the worker.
  virtual void WakeWaiters() {}

  // The three calls above, once they have passed their checks.
  virtual void SendTimeout(absl::Duration timeout) = 0;
  virtual void SendAbort(const std::string& reason) = 0;
  virtual void SendLeaveAndWait(bool keep_place) = 0;
  // As SendAbort(), but the generation ends with this fault.
  virtual void SendFault(const v1::Fault& fault) = 0;
  // Reports PendingWorks::FindOverdue() now, without waiting for the next ping.
  virtual void SendOverdue() = 0;

  // For a work that has left the backlog, and whose outputs are in its tensors.
  void Succeed(PendingWork& work, const PendingWork::Outcome& outcome)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Ends the generation for this rank, and empties the backlog. The works must
  // be passed to Fail() once nothing can touch their tensors.
  WorkList MarkEnded(const v1::Fault& fault)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Fail(const WorkList& works, const v1::Fault& fault)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // How long the worker may be silent while works are pending.
  absl::Duration worker_patience() const;
  v1::Fault BlameWorker(v1::Fault::Kind kind, absl::string_view what) const;

  absl::Mutex mutex_;
  PendingWorks pending_works_ ABSL_GUARDED_BY(mutex_);
  // Whether the rank has aborted or left, and so waits for the end.
  bool quitting_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<v1::Fault> end_ ABSL_GUARDED_BY(mutex_);

 private:
  class OwnWork;

  // How often works have failed in a group or in any of its subgroups.
  struct FailureCount {
    std::atomic<int64_t> count = 0;
    std::shared_ptr<FailureCount> parent;
  };

  // For a call that has passed its checks.
  Work Enqueue(Call call, TensorList tensors, CallContext context);
  Work EnqueueForCallback(const CallbackTicket& ticket, Call call,
                          TensorList tensors, CallContext context);
  // Ends the group whose callbacks this one serves, if there is one.
  void PassOnFailure(v1::Fault fault) const;

  void Resume(PendingWork& work);
  void Expire(std::shared_ptr<PendingWork> work, absl::Duration timeout);
  void NoteFailure();
  void CountFailure() const;
  void Finish(PendingWork& work, const v1::Fault& fault) const;

  // Adds the number of collectives submitted, and the last that is pending, of
  // this group and of all its subgroups.
  void Tally(Vote& vote, std::vector<Work>& pending);

  const ForkGuard fork_guard_;
  std::shared_ptr<PrivateServers> private_servers_ ABSL_GUARDED_BY(mutex_);
  const JoinState join_state_;
  CommitClient commit_client_{join_state_};
  std::atomic<bool> state_lost_;
  std::atomic<bool> any_failed_ = false;
  const std::shared_ptr<FailureCount> failures_ =
      std::make_shared<FailureCount>();
  // That count as of the last vote that ended in a no.
  std::atomic<int64_t> failures_voted_on_ = 0;
  std::vector<std::weak_ptr<Membership>> children_ ABSL_GUARDED_BY(mutex_);
  std::map<std::vector<int>, int> subgroups_ ABSL_GUARDED_BY(mutex_);

  // These two change only when a subgroup is adopted, before it has works.
  CallbackLists callback_lists_{join_state_};
  // For one of a group's CallbackGroups, that group.
  std::weak_ptr<Membership> served_;
  CallbackGroups callback_groups_{*this};
  // If a callback has joined the group, that callback is the group's program.
  std::weak_ptr<const CallbackTicket> joined_by_;
};

// Each waits until the group has formed.
absl::StatusOr<std::shared_ptr<Membership>> JoinOverSocket(
    JoinState join_state);
absl::StatusOr<std::shared_ptr<Membership>> JoinOverGrpc(JoinState join_state);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_GROUP_MEMBERSHIP_H_
