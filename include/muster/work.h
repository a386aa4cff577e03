#ifndef MUSTER_WORK_H_
#define MUSTER_WORK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/attributes.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "muster/future.h"
#include "muster/internal/work_state.h"

namespace muster {

// Returns the ranks that `error` reports as at fault, in ascending order. The
// result is empty if the error names no rank.
std::vector<int> AtFault(const absl::Status& error);

// A handle to one asynchronous collective or transfer of one rank. Copies refer
// to the same work, and the work continues even if all copies are destroyed.
// Until the work has completed, its tensors must stay alive, and the program
// must not read or write them directly. Other works may use them, because works
// that share memory take effect in the order in which the process submitted
// them. Thread-safe.
class Work {
 public:
  explicit Work(std::shared_ptr<WorkState> state) : state_(std::move(state)) {}

  // Returns a work that completes with the result of `future`. It has no
  // sequence number.
  static Work FromFuture(const Future<TensorList>& future);
  // Returns a work that has already failed with `error` and was never
  // submitted.
  static Work Refused(absl::string_view op_type, absl::Status error,
                      std::shared_ptr<CallbackList> callback_list = nullptr);

  // Waits for the work to complete, and returns its status. If `timeout`
  // expires first, returns DEADLINE_EXCEEDED. In that case IsCompleted() is
  // false and the work continues.
  absl::Status Wait(absl::Duration timeout = absl::InfiniteDuration()) const;
  // Makes the outputs safe to use from this thread, which for CPU tensors is
  // the same as Wait().
  absl::Status Synchronize() const { return Wait(); }
  // Ends the generation on every rank, and reports this rank as at fault. Does
  // nothing if the work has completed. Does not wait, so the tensors remain in
  // use until the work has completed.
  void Abort() const;
  // Fails a pending send or receive as if it had its own timeout of this
  // length, and that timeout had just expired. Does not wait, and does nothing
  // for any other work.
  void Expire(absl::Duration timeout) const;

  bool IsCompleted() const;
  bool IsSuccess() const { return IsCompleted() && state_->result().ok(); }
  // Returns the error if the work has failed, and OK if it is pending or has
  // succeeded.
  absl::Status Exception() const;
  // Waits for the work, and returns the tensors that it wrote on this rank, or
  // its error.
  absl::StatusOr<TensorList> Result() const;

  Future<TensorList> GetFuture() const { return state_->GetFuture(); }
  // Returns a future that holds the work's status code. The future has a value
  // even if the work fails.
  Future<absl::StatusCode> GetResultCodeFuture() const;
  // Returns the list in which this work's callbacks take their tickets. It is
  // for bindings that run callbacks themselves.
  std::shared_ptr<CallbackList> callback_list() const {
    return state_->callback_list();
  }

  // Returns the work's position in the generation, starting at 0, or -1 if the
  // work was never submitted. A rank's transfers are numbered separately from
  // its collectives.
  int64_t sequence_number() const { return state_->identity().sequence_number; }
  // The operator's name, such as "allreduce".
  absl::string_view op_type() const { return state_->identity().op_type; }
  // Returns the rank that the data comes from, if there is exactly one. For a
  // receive from any rank, it is known once the work has succeeded.
  std::optional<int> source_rank() const { return state_->source_rank(); }
  const CallContext& context() const { return state_->identity().context; }
  // Returns the time from when the worker accepted the work until the work
  // ended, or std::nullopt while the work is pending.
  std::optional<absl::Duration> duration() const;

 private:
  std::shared_ptr<WorkState> state_;
};

}  // namespace muster

#endif  // MUSTER_WORK_H_
