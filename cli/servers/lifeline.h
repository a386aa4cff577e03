#ifndef MUSTER_CLI_SERVERS_LIFELINE_H_
#define MUSTER_CLI_SERVERS_LIFELINE_H_

#include <functional>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "absl/synchronization/notification.h"
#include "core/io/fd.h"

namespace muster {

// Stops a server when the processes that it was started for have exited. Each
// of those processes keeps a FIFO open for writing, and the kernel closes the
// FIFO no matter how the process ends.
class Lifeline {
 public:
  ~Lifeline() { StopWatching(); }

  // Opens the FIFO. A writer must already have it open. Otherwise the server
  // behaves as if all writers had exited.
  absl::Status Open(const std::string& path);

  // Calls `stop` from another thread once the FIFO has no writer and
  // `is_needed` returns false. Does nothing if Open() was not called.
  void Watch(std::function<bool()> is_needed, std::function<void()> stop);
  void StopWatching();

 private:
  Fd fifo_;
  absl::Notification done_;
  std::thread watcher_;
};

}  // namespace muster

#endif  // MUSTER_CLI_SERVERS_LIFELINE_H_
