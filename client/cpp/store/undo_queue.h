#ifndef MUSTER_CLIENT_CPP_STORE_UNDO_QUEUE_H_
#define MUSTER_CLIENT_CPP_STORE_UNDO_QUEUE_H_

#include <atomic>
#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/cpp/common/cancellation.h"

namespace muster {

// Undoes calls whose caller will never see the reply, such as a cancelled pop.
// The coordinator may be out of reach, so each withdrawal has a thread of its
// own. Thread-safe.
class UndoQueue {
 public:
  // Calls `withdraw` with the time for which it may try. Waits briefly for it,
  // so that it is usually done before the caller goes on or exits.
  void Start(std::function<absl::Status(absl::Duration timeout)> withdraw);

  // Waits until none is under way, so that the caller's next call does not
  // overtake one. Returns what is left of `timeout`.
  absl::Duration Await(absl::Duration timeout,
                       Cancellation& cancellation) const;

 private:
  // Shared with the threads, which may outlive this object.
  const std::shared_ptr<std::atomic<int>> running_ =
      std::make_shared<std::atomic<int>>(0);
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_STORE_UNDO_QUEUE_H_
