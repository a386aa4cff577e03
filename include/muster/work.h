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

// The ranks that an error blames, ascending; none if it blames no rank.
std::vector<int> AtFault(const absl::Status& error);

// A handle to one asynchronous collective or transfer of one rank. Copies share
// the work, and it goes on when all are gone. Until it has completed, its
// tensors must stay alive, and the program itself must leave them alone. Other
// works may use them: works that share memory take effect in the order in which
// the process submitted them. Thread-safe.
class Work {
 public:
  explicit Work(std::shared_ptr<WorkState> state) : state_(std::move(state)) {}

  // A work that completes as `future` does. It has no sequence number.
  static Work FromFuture(const Future<TensorList>& future);
  // A work that has failed without being submitted.
  static Work Refused(absl::string_view op_type, absl::Status error,
                      std::shared_ptr<CallbackList> callback_list = nullptr);

  // Returns the work's status. If `timeout` runs out first, it returns
  // DEADLINE_EXCEEDED, IsCompleted() is false and the work goes on.
  absl::Status Wait(absl::Duration timeout = absl::InfiniteDuration()) const;
  // Makes the outputs safe to use from this thread, which on a CPU is to wait.
  absl::Status Synchronize() const { return Wait(); }
  // Ends the generation on every rank, with this one at fault, unless the work
  // has completed. Does not wait: the buffers are in use until it has.
  void Abort() const;
  // Fails a pending send or receive as if a timeout of its own, of this length,
  // had run out now. Does not wait, and does nothing for any other work.
  void Expire(absl::Duration timeout) const;

  bool IsCompleted() const;
  bool IsSuccess() const { return IsCompleted() && state_->result().ok(); }
  // The error of a work that has failed; OK for any other.
  absl::Status Exception() const;
  // The tensors that the work wrote on this rank. Waits for them.
  absl::StatusOr<TensorList> Result() const;

  Future<TensorList> GetFuture() const { return state_->GetFuture(); }
  // Holds the status code, also of a work that failed.
  Future<absl::StatusCode> GetResultCodeFuture() const;
  // For a binding that runs callbacks itself: where those take their tickets.
  std::shared_ptr<CallbackList> callback_list() const {
    return state_->callback_list();
  }

  // The position in the generation, from 0; -1 if the work never had one. A
  // rank's transfers count apart from its collectives.
  int64_t sequence_number() const { return state_->identity().sequence_number; }
  // The operator's name, such as "allreduce".
  absl::string_view op_type() const { return state_->identity().op_type; }
  // The rank that the data comes from, if that is one rank. A receive from any
  // rank has it once it has succeeded.
  std::optional<int> source_rank() const { return state_->source_rank(); }
  const CallContext& context() const { return state_->identity().context; }
  // From when the worker took the work until it ended; none before that.
  std::optional<absl::Duration> duration() const;

 private:
  std::shared_ptr<WorkState> state_;
};

}  // namespace muster

#endif  // MUSTER_WORK_H_
