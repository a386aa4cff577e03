#include "cli/servers/lifeline.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {

absl::Status Lifeline::Open(const std::string& path) {
  fifo_ = Fd(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat file;
  if (!fifo_.valid() || fstat(fifo_.get(), &file) != 0)
    return SystemError("cannot open ", Quoted(path));
  if (!S_ISFIFO(file.st_mode))
    return Invalid("the lifeline ", Quoted(path), " is not a FIFO");
  // Start a new process group, so that the server survives a signal to the
  // process group that started it. A new session would also do that, but Linux
  // schedules each session as a unit, so waiting ranks could not yield the CPU
  // to the server.
  setpgid(0, 0);
  return absl::OkStatus();
}

void Lifeline::Watch(std::function<bool()> is_needed,
                     std::function<void()> stop) {
  if (!fifo_.valid()) return;
  watcher_ = std::thread(
      [this, is_needed = std::move(is_needed), stop = std::move(stop)] {
        while (!done_.WaitForNotificationWithTimeout(absl::Milliseconds(10))) {
          pollfd hang_up = {fifo_.get(), POLLIN};
          poll(&hang_up, 1, /*timeout=*/250);
          if (char byte; read(fifo_.get(), &byte, 1) == 0 && !is_needed())
            return stop();
        }
      });
}

void Lifeline::StopWatching() {
  if (!watcher_.joinable()) return;
  done_.Notify();
  watcher_.join();
}

}  // namespace muster
