#ifndef MUSTER_CLIENT_CPP_WORKS_PENDING_WORKS_H_
#define MUSTER_CLIENT_CPP_WORKS_PENDING_WORKS_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "client/cpp/works/memory_order.h"
#include "client/cpp/works/tensor_placement.h"
#include "muster/internal/work_state.h"

namespace muster {

// A work that a rank has submitted, until it ends.
class PendingWork : public WorkState,
                    public PlacedCall,
                    public MemoryOrder::User {
 public:
  // How a work has succeeded on the worker.
  struct Outcome {
    absl::Duration duration;
    std::optional<int> source_rank;
  };

  // Unique among a rank's collectives and transfers. `position` counts those of
  // its kind that went to the worker before it.
  static uint64_t IdOf(int64_t position, bool transfer) {
    return 2 * static_cast<uint64_t>(position) + (transfer ? 1 : 0);
  }
  static int64_t PositionOf(uint64_t id) {
    return static_cast<int64_t>(id / 2);
  }

  PendingWork(Identity identity, Call bound_call, TensorList operands);

  // Allocates an output that the rank did not bring, as its next tensor.
  absl::Status AddOutput(const Operand& model);

  // The tensors that the work writes.
  TensorList Outputs() const;

  // For a work that must wait for its turn in the MemoryOrder. A receive goes
  // ahead into a tensor of its own, since the send that it waits for may be
  // waiting for the peer's receive in the same way.
  void Block();

  // Whether it is a receive that has its data, and waits only for its turn.
  bool has_arrived_early() const {
    return blocked && early_outcome.has_value();
  }
  // Whether it must not go to the worker yet.
  bool is_held() const { return blocked && destination == nullptr; }

  // Set when it goes to the worker.
  uint64_t id = 0;
  const int64_t bytes;
  const absl::Time start;

  // Until its turn. The membership's mutex guards this and `early_outcome`.
  bool blocked = false;
  // The caller's tensor of a receive that has gone ahead, and that receive's
  // outcome if its data has come before its turn.
  std::unique_ptr<Tensor> destination;
  std::optional<Outcome> early_outcome;
};

// A rank's pending works, and which of them may go to the worker. Collectives
// go and end in order. Transfers end in any order, and one that is held back
// delays only those with the same peer and tag. Not thread-safe.
class PendingWorks {
 public:
  // A work that is late. At most one field names it, and only if the worker
  // may not notice by itself.
  struct Overdue {
    // A collective with a timeout of its own.
    std::optional<int64_t> sequence_number;
    // A transfer that has expired: its position among those that went to the
    // worker, or its description if it waits for an earlier work.
    std::optional<int64_t> transfer;
    std::string held_transfer;
    absl::Duration timeout;
  };

  size_t size() const { return collectives_.size() + transfers_.size(); }
  bool has_unsent() const {
    return sent_ < collectives_.size() || !unsent_transfers_.empty();
  }
  // The size of the collectives that are under way.
  int64_t bytes_sent() const { return bytes_sent_; }
  int64_t collectives_submitted() const { return submitted_[0]; }
  // Null if none is pending.
  std::shared_ptr<PendingWork> last_collective() const {
    return collectives_.empty() ? nullptr : collectives_.back();
  }

  int64_t NextSequenceNumber(bool transfer) {
    return submitted_[transfer ? 1 : 0]++;
  }
  void Add(std::shared_ptr<PendingWork> work);
  // `work` is no longer held.
  void Resume(const PendingWork& work);

  // The next that may go to the worker, or null.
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

  // Makes a transfer overdue from now on.
  void Expire(std::shared_ptr<PendingWork> work, absl::Duration timeout);
  std::optional<Overdue> FindOverdue(absl::Duration group_timeout);

 private:
  // A transfer's operator, peer and tag.
  using Lane = std::tuple<const Operator*, int64_t, int64_t>;
  static Lane LaneOf(const Call& call) {
    return {call.op, call.scalars[0], call.scalars[1]};
  }

  std::optional<Overdue> FindExpired();

  int64_t submitted_[2] = {};

  // The first `sent_` have gone to the worker.
  std::deque<std::shared_ptr<PendingWork>> collectives_;
  size_t sent_ = 0;
  int64_t bytes_sent_ = 0;

  // By sequence number. Each is also in one of the three below.
  std::map<int64_t, std::shared_ptr<PendingWork>> transfers_;
  std::map<Lane, std::deque<PendingWork*>> held_transfers_;
  std::deque<PendingWork*> unsent_transfers_;
  std::map<uint64_t, PendingWork*> sent_transfers_;
  int64_t transfers_sent_ = 0;
  // The transfers that have expired, and after how long.
  std::deque<std::pair<std::shared_ptr<PendingWork>, absl::Duration>> expired_;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_WORKS_PENDING_WORKS_H_
