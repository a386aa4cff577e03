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

// Finds out for the coordinator whether a worker whose stream has ended is
// dead: then its host refuses connections to its peer port. Event loop only.
class PeerProbe {
 public:
  // `testify` gets the incarnation of each worker that is.
  PeerProbe(EventLoop& loop, std::function<void(const std::string&)> testify)
      : loop_(loop), testify_(std::move(testify)) {}

  void Probe(const v1::Peer& peer);

 private:
  struct Attempt {
    Fd socket;
    std::optional<EventLoop::Watch> watch;
    std::optional<EventLoop::Timer> timer;
  };

  EventLoop& loop_;
  const std::function<void(const std::string&)> testify_;
  // By incarnation.
  std::map<std::string, Attempt> attempts_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_PEER_PROBE_H_
