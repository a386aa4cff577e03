#ifndef MUSTER_SERVER_WORKER_PEER_PROBE_H_
#define MUSTER_SERVER_WORKER_PEER_PROBE_H_

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "core/io/event_loop.h"
#include "core/io/fd.h"
#include "muster/v1/rendezvous.pb.h"

namespace muster {

// Checks, on behalf of the coordinator, whether another worker whose stream has
// ended is dead. The probe connects to that worker's peer port. If the host
// refuses the connection, the worker is dead. Any other result proves nothing,
// and is not reported.
//
// Use only on the event loop's thread.
class PeerProbe {
 public:
  // `on_dead` is called with the incarnation of each worker that is found dead.
  PeerProbe(EventLoop& loop, std::function<void(const std::string&)> on_dead)
      : loop_(loop), on_dead_(std::move(on_dead)) {}

  void Probe(const v1::Peer& peer);

 private:
  struct Attempt {
    Fd socket;
    std::optional<EventLoop::Watch> watch;
    std::optional<EventLoop::Timer> timer;
  };

  EventLoop& loop_;
  const std::function<void(const std::string&)> on_dead_;
  // The probes in progress, by incarnation.
  std::map<std::string, Attempt> attempts_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_PEER_PROBE_H_
