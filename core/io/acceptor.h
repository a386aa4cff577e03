#ifndef MUSTER_CORE_IO_ACCEPTOR_H_
#define MUSTER_CORE_IO_ACCEPTOR_H_

#include <functional>

#include "core/io/event_loop.h"
#include "core/io/fd.h"

namespace muster {

// Accepts connections on a listening socket, and returns them as non-blocking
// sockets. When the process runs out of file descriptors, it pauses for a
// second, and new connections wait in the kernel's queue.
class Acceptor {
 public:
  Acceptor(EventLoop& loop, Fd listener, std::function<void(Fd)> on_connection);

 private:
  void Accept();

  const Fd listener_;
  const std::function<void(Fd)> on_connection_;
  EventLoop::Watch watch_;
  EventLoop::Timer resume_;
};

}  // namespace muster

#endif  // MUSTER_CORE_IO_ACCEPTOR_H_
