#ifndef MUSTER_SERVER_WORKER_FAILURES_PEER_STATUS_QUERY_H_
#define MUSTER_SERVER_WORKER_FAILURES_PEER_STATUS_QUERY_H_

#include <functional>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "core/io/event_loop.h"
#include "core/transport/control/mesh.h"
#include "server/worker/failures/diagnosis.h"

namespace muster {

// Asks the other workers where their ranks stand, and gives what they say
// within a second. A generation holds at most one, since it ends in a verdict.
// Event loop only.
class PeerStatusQuery {
 public:
  // `decide` may be called more than once.
  PeerStatusQuery(EventLoop& loop, Mesh& mesh,
                  std::function<void(const PeerStatus&)> decide);

  bool begun() const { return findings_.has_value(); }
  // `findings` holds the local ranks. The peers that are `gone` are not asked.
  void Begin(PeerStatus findings, const absl::flat_hash_set<int>& gone);

  // These do nothing for a peer that owes no answer.
  void OnAnswer(int peer, const wire::v1::PeerMessage::Answer& answer);
  void OnLost(int peer, const absl::Status& error);

  void Cancel() { timer_.Cancel(); }

 private:
  void DecideIfAllAnswered();

  Mesh& mesh_;
  const std::function<void(const PeerStatus&)> decide_;
  std::optional<PeerStatus> findings_;
  EventLoop::Timer timer_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_FAILURES_PEER_STATUS_QUERY_H_
