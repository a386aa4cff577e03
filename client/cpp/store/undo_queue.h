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
// The coordinator may be unreachable, so each undo runs on its own thread.
// Thread-safe.
class UndoQueue {
 public:
  // Starts `withdraw`, and passes it the time for which it may keep trying.
  // Waits briefly for it, so that it has usually finished before the caller
  // continues or exits.
  void Start(std::function<absl::Status(absl::Duration timeout)> withdraw);

  // Waits until no undo is running, so that the caller's next call cannot
  // overtake an undo. Returns what is left of `timeout`.
  absl::Duration Await(absl::Duration timeout,
                       Cancellation& cancellation) const;

 private:
  // Shared with the threads, which may outlive this object.
  const std::shared_ptr<std::atomic<int>> running_ =
      std::make_shared<std::atomic<int>>(0);
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_STORE_UNDO_QUEUE_H_
