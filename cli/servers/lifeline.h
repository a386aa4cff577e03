#ifndef MUSTER_CLI_SERVERS_LIFELINE_H_
#define MUSTER_CLI_SERVERS_LIFELINE_H_

#include <functional>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "absl/synchronization/notification.h"
#include "core/io/fd.h"

namespace muster {

// Ties a server to the processes that it was started for. Each keeps a FIFO
// open for writing, which the system closes however the process ends.
class Lifeline {
 public:
  ~Lifeline() { StopWatching(); }

  // Someone must have it open for writing already, or it counts as cut.
  absl::Status Open(const std::string& path);

  // Calls `stop` from another thread, once the FIFO has no writer and
  // `is_needed` says no. Does nothing unless it is open.
  void Watch(std::function<bool()> is_needed, std::function<void()> stop);
  void StopWatching();

 private:
  Fd fifo_;
  absl::Notification done_;
  std::thread watcher_;
};

}  // namespace muster

#endif  // MUSTER_CLI_SERVERS_LIFELINE_H_
