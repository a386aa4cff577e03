#include "core/io/acceptor.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <utility>

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/status.h"

namespace muster {

Acceptor::Acceptor(EventLoop& loop, Fd listener,
                   std::function<void(Fd)> on_connection)
    : listener_(std::move(listener)),
      on_connection_(std::move(on_connection)),
      watch_(loop, listener_.get(), EPOLLIN, [this](uint32_t) { Accept(); }),
      resume_(loop, [this] { watch_.SetEvents(EPOLLIN); }) {}

void Acceptor::Accept() {
  Fd socket(
      accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket.valid()) {
    on_connection_(std::move(socket));
  } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
    Log(LogLevel::kWarning,
        SystemError("cannot accept a connection").message());
    watch_.SetEvents(0);
    resume_.FireBy(Now() + absl::Seconds(1));
  }
}

}  // namespace muster
