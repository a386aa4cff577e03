#include "core/transport/stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <utility>

#include "core/base/status.h"

namespace muster {
namespace {

// Often enough that a middlebox does not take a long wait for a dead
// connection.
constexpr int kKeepaliveSeconds = 20;

msghdr MessageOf(absl::Span<const iovec> parts) {
  return {.msg_iov = const_cast<iovec*>(parts.data()),
          .msg_iovlen = parts.size()};
}

absl::StatusOr<size_t> Outcome(ssize_t moved) {
  if (moved >= 0) return moved;
  if (errno == EAGAIN) return 0;
  return SystemError("the connection failed");
}

}  // namespace

Stream::Stream(Fd socket) : socket_(std::move(socket)) {
  const auto set = [&](int level, int option, int value) {
    setsockopt(fd(), level, option, &value, sizeof(value));
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, kKeepaliveSeconds);
  set(IPPROTO_TCP, TCP_KEEPINTVL, kKeepaliveSeconds);
}

absl::StatusOr<size_t> Stream::Read(absl::Span<const iovec> into) {
  msghdr message = MessageOf(into);
  const ssize_t moved = recvmsg(fd(), &message, 0);
  if (moved == 0) return absl::UnavailableError("the connection was closed");
  return Outcome(moved);
}

absl::StatusOr<size_t> Stream::Write(absl::Span<const iovec> from) {
  const msghdr message = MessageOf(from);
  return Outcome(sendmsg(fd(), &message, MSG_NOSIGNAL));
}

void Stream::FinishWriting() { shutdown(fd(), SHUT_WR); }

}  // namespace muster
