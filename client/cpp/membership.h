#ifndef MUSTER_CLIENT_CPP_MEMBERSHIP_H_
#define MUSTER_CLIENT_CPP_MEMBERSHIP_H_

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "client/cpp/backlog.h"
#include "client/cpp/enrolment.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/voter.h"

namespace muster {

// One rank's part in a generation, from joining to leaving, however it reaches
// its worker. Thread-safe.
class Membership : public std::enable_shared_from_this<Membership> {
 public:
  virtual ~Membership() = default;

  const Enrolment& enrolment() const { return enrolment_; }
  const v1::Seat& seat() const { return enrolment_.seat; }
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
  absl::StatusOr<Enrolment> Withdraw(const ReformOptions& options);
  absl::StatusOr<Decision> Commit(int64_t step, bool success);
  absl::StatusOr<int> CountNewcomers();

  // How many subgroups of these ranks it has asked for, this one included.
  absl::StatusOr<int> CountSubgroup(const std::vector<int>& ranks);

 protected:
  explicit Membership(Enrolment enrolment) : enrolment_(std::move(enrolment)) {}

  // There is a new work in the backlog.
  virtual void Pump() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  virtual void Await(PendingWork& work, absl::Time deadline) {
    work.WorkState::Await(deadline);
  }
  // The three calls above, once they have passed their checks.
  virtual void SendTimeout(absl::Duration timeout) = 0;
  virtual void SendAbort(const std::string& reason) = 0;
  virtual void SendLeaveAndWait(bool keep_place) = 0;

  void Fail(PendingWork& work, const v1::Fault& fault);
  // How long the worker may be silent while works are pending.
  absl::Duration worker_patience() const;
  v1::Fault BlameWorker(v1::Fault::Kind kind, absl::string_view what) const;

  absl::Mutex mutex_;
  Backlog backlog_ ABSL_GUARDED_BY(mutex_);
  // Whether the rank has aborted or left, and so waits for the end.
  bool quitting_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<v1::Fault> end_ ABSL_GUARDED_BY(mutex_);

 private:
  class OwnWork;

  const ForkGuard fork_guard_;
  const Enrolment enrolment_;
  Voter voter_{enrolment_};
  std::atomic<bool> any_failed_ = false;
  std::map<std::vector<int>, int> subgroups_ ABSL_GUARDED_BY(mutex_);
};

// Each waits until the group has formed.
absl::StatusOr<std::shared_ptr<Membership>> JoinOverSocket(Enrolment enrolment);
absl::StatusOr<std::shared_ptr<Membership>> JoinOverGrpc(Enrolment enrolment);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_MEMBERSHIP_H_
