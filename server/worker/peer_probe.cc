#include "server/worker/peer_probe.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <cerrno>

#include "core/base/clock.h"
#include "core/io/net.h"

namespace muster {

constexpr absl::Duration kPatience = absl::Seconds(1);

void PeerProbe::Probe(const v1::Peer& peer) {
  const std::string& id = peer.incarnation();
  const absl::StatusOr<Address> address = Address::ParseNumeric(peer.address());
  if (!address.ok() || attempts_.contains(id)) return;
  absl::StatusOr<Fd> socket = address->StartConnecting();
  if (!socket.ok()) {
    if (errno == ECONNREFUSED) on_dead_(id);
    return;
  }
  Attempt& attempt = attempts_[id];
  attempt.socket = *std::move(socket);
  attempt.watch.emplace(loop_, attempt.socket.get(), EPOLLOUT,
                        [this, id](uint32_t) {
                          int error = 0;
                          socklen_t size = sizeof(error);
                          getsockopt(attempts_.at(id).socket.get(), SOL_SOCKET,
                                     SO_ERROR, &error, &size);
                          attempts_.erase(id);
                          if (error == ECONNREFUSED) on_dead_(id);
                        });
  attempt.timer.emplace(loop_, [this, id] { attempts_.erase(id); });
  attempt.timer->FireBy(Now() + kPatience);
}

}  // namespace muster
