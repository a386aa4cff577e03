#ifndef MUSTER_SERVER_WORKER_INQUIRY_H_
#define MUSTER_SERVER_WORKER_INQUIRY_H_

#include <functional>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "core/base/event_loop.h"
#include "core/transport/mesh.h"
#include "server/worker/diagnosis.h"

namespace muster {

// Asks the other workers where their ranks stand, and gives what they say
// within a second. A generation holds at most one, since it ends in a verdict.
// Event loop only.
class Inquiry {
 public:
  // `decide` may be called more than once.
  Inquiry(EventLoop& loop, Mesh& mesh,
          std::function<void(const Findings&)> decide);

  bool begun() const { return findings_.has_value(); }
  // `findings` holds the local ranks. The peers that are `gone` are not asked.
  void Begin(Findings findings, const absl::flat_hash_set<int>& gone);

  // These do nothing for a peer that owes no answer.
  void OnAnswer(int peer, const wire::v1::PeerMessage::Answer& answer);
  void OnLost(int peer, const absl::Status& error);

  void Cancel() { timer_.Cancel(); }

 private:
  void DecideIfAllAnswered();

  Mesh& mesh_;
  const std::function<void(const Findings&)> decide_;
  std::optional<Findings> findings_;
  EventLoop::Timer timer_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_INQUIRY_H_
