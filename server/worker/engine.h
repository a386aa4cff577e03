#ifndef MUSTER_SERVER_WORKER_ENGINE_H_
#define MUSTER_SERVER_WORKER_ENGINE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "core/base/acceptor.h"
#include "server/worker/coordinator_link.h"
#include "server/worker/generation.h"
#include "server/worker/reception.h"
#include "server/worker/session.h"

namespace muster {

// The part of a worker that lives on its event loop: it takes in ranks, passes
// their claims to the coordinator, and puts them into the generations that the
// coordinator assigns.
class Engine {
 public:
  // Opens `reception`, which the owner closes before Stop().
  // `link_options.on_message` is set here.
  Engine(EventLoop& loop, Gate gate, Reception& reception, Fd rank_listener,
         Fd peer_listener, CoordinatorLink::Options link_options);

  // Fails all groups and claims, and stops the loop once the ranks and the
  // other workers have been told, or after half a second.
  void Stop();

 private:
  struct Joiner {
    Member* member;
    // For when the coordinator does not answer.
    std::optional<EventLoop::Timer> timer;
  };

  void Accept(Fd socket);
  void Join(const v1::JoinGroupRequest& request, Member& member);
  void Refuse(const std::string& member_id, const absl::Status& error);
  void OnMessage(const v1::AttachResponse& message);
  void Assign(const v1::AttachResponse::Assignment& assignment);
  void LinkToParent(Generation& child);
  void StartErrand(const v1::Errand& errand);
  void StopWhenQuiet();

  EventLoop& loop_;
  const Gate gate_;
  Reception& reception_;
  const v1::Peer self_;
  ComputePool pool_;
  PeerPort port_;
  ThreadCache runners_;
  RecentFailures recent_failures_;
  const Facilities facilities_;

  const Door door_;
  Guests guests_;
  uint64_t next_session_ = 0;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Session>> sessions_;
  // By member id.
  absl::node_hash_map<std::string, Joiner> joiners_;
  // By generation id.
  absl::flat_hash_map<std::string, std::unique_ptr<Generation>> generations_;

  // Gone once the worker is stopping.
  std::optional<Acceptor> acceptor_;
  absl::Time stop_by_;
  EventLoop::Timer stop_timer_;
  CoordinatorLink link_;
  // These use the link until they end.
  ThreadCache errands_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_ENGINE_H_
