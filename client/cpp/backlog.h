#ifndef MUSTER_CLIENT_CPP_BACKLOG_H_
#define MUSTER_CLIENT_CPP_BACKLOG_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "client/cpp/placer.h"
#include "core/work/work_state.h"

namespace muster {

// A work that a rank has submitted, until it ends.
class PendingWork : public WorkState, public PlacedCall {
 public:
  using Range = std::pair<const std::byte*, const std::byte*>;

  // Unique among a rank's collectives and transfers.
  static uint64_t IdOf(int64_t sequence_number, bool transfer) {
    return 2 * static_cast<uint64_t>(sequence_number) + (transfer ? 1 : 0);
  }

  PendingWork(Identity identity, Call bound_call, TensorList operands);

  // Allocates an output that the rank did not bring, as its next tensor.
  absl::Status AddOutput(const Operand& model);
  // The tensors that the work writes.
  TensorList Outputs() const;

  const uint64_t id;
  const int64_t bytes;
  const absl::Time start;
  // What a collective that is under way writes.
  absl::InlinedVector<Range, 1> ranges;
};

// A rank's pending works, and which of them may go to the worker. Collectives
// go and end in order; transfers go in order, wait for no collective, and end
// in any. Not thread-safe.
class Backlog {
 public:
  // A work that is late. A collective with a timeout of its own is named, since
  // the worker may not have it yet.
  struct Overdue {
    std::optional<int64_t> sequence_number;
    absl::Duration timeout;
  };

  size_t size() const { return collectives_.size() + transfers_.size(); }
  bool has_unsent() const {
    return sent_ < collectives_.size() || !unsent_transfers_.empty();
  }
  // The size of the collectives that are under way.
  int64_t bytes_sent() const { return bytes_sent_; }

  int64_t NextSequenceNumber(bool transfer) {
    return submitted_[transfer ? 1 : 0]++;
  }
  void Add(std::shared_ptr<PendingWork> work);

  // The first that is not sent, or null. A collective is held back while an
  // earlier one writes memory that it uses, so collectives see each other's
  // results whatever memory they are on.
  PendingWork* NextCollective() const;
  PendingWork* NextTransfer() const {
    return unsent_transfers_.empty() ? nullptr : unsent_transfers_.front();
  }
  void MarkSent(PendingWork& work);

  // A work that the worker can be busy with, or null.
  PendingWork* FindSent(uint64_t id) const;
  // For what FindSent() has found.
  std::shared_ptr<PendingWork> Remove(const PendingWork& work);
  std::vector<std::shared_ptr<PendingWork>> RemoveAll();

  std::optional<Overdue> FindOverdue(absl::Duration group_timeout) const;

 private:
  bool IsBeingWritten(const Tensor& tensor) const;

  int64_t submitted_[2] = {};
  // The first `sent_` have gone to the worker.
  std::deque<std::shared_ptr<PendingWork>> collectives_;
  size_t sent_ = 0;
  int64_t bytes_sent_ = 0;
  // The outputs of those, as ranges that do not overlap.
  std::map<const std::byte*, const std::byte*> being_written_;
  std::map<uint64_t, std::shared_ptr<PendingWork>> transfers_;
  std::deque<PendingWork*> unsent_transfers_;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_BACKLOG_H_
