#ifndef MUSTER_SERVER_WORKER_ENGINE_H_
#define MUSTER_SERVER_WORKER_ENGINE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "core/base/acceptor.h"
#include "server/serving/metrics.h"
#include "server/worker/coordinator_link.h"
#include "server/worker/generation.h"
#include "server/worker/quotas.h"
#include "server/worker/reception.h"
#include "server/worker/session.h"
#include "server/worker/witness.h"

namespace muster {

// The part of a worker that lives on its event loop: it takes in ranks, passes
// their claims to the coordinator, and puts them into the generations that the
// coordinator assigns.
class Engine {
 public:
  // Opens `reception`, and closes it as it stops.
  // `link_options.on_message` is set here.
  Engine(EventLoop& loop, Gate gate, Reception& reception,
         const JobLimits& limits, bool keeps_ledger, Fd rank_listener,
         Fd peer_listener, CoordinatorLink::Options link_options);

  // Refuses all claims, lets the collectives that are under way finish for up
  // to `drain_time`, and ends all generations. Then it stops the loop, once the
  // ranks and the other workers have been told, or after half a second.
  void Stop(absl::Duration drain_time);

  Metrics Measure() const;

  // Thread-safe.
  bool attached() const { return link_.trouble().ok(); }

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
  void AnswerRollCall(const v1::RollCall& question);
  void StartErrand(const v1::Errand& errand);
  std::string Stopping() const;
  void RefuseAll();
  void Drain();

  EventLoop& loop_;
  const Gate gate_;
  Reception& reception_;
  const v1::Peer self_;
  ComputePool pool_;
  PeerPort port_;
  ThreadCache runners_;
  RecentFailures recent_failures_;
  v1::Seat common_seat_;
  const Facilities facilities_;

  Quotas quotas_;
  const Door door_;
  Guests guests_;
  uint64_t next_session_ = 0;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Session>> sessions_;
  // By member id.
  absl::node_hash_map<std::string, Joiner> joiners_;
  // By generation id.
  absl::flat_hash_map<std::string, std::unique_ptr<Generation>> generations_;

  // Of the generations that are over, by operator.
  std::map<std::string, v1::WorkTotals> totals_;
  // Gone once the worker is stopping.
  std::optional<Acceptor> acceptor_;
  absl::Time drain_by_;
  // When a collective last ran, and when there last was a generation.
  absl::Time last_progress_;
  absl::Time last_generation_;
  EventLoop::Timer stop_timer_;
  EventLoop::Timer pulse_timer_;
  Witness witness_;
  CoordinatorLink link_;
  // These use the link until they end.
  ThreadCache errands_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_ENGINE_H_
