#ifndef MUSTER_SERVER_WORKER_COORDINATOR_LINK_H_
#define MUSTER_SERVER_WORKER_COORDINATOR_LINK_H_

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "core/io/net.h"
#include "muster/v1/workers.pb.h"
#include "rpc/endpoints.h"
#include "server/worker/peer_addresses.h"
#include "server/worker/ranks/rank_connection.h"

namespace muster {

// The worker's stream to the coordinator. It attaches again after any break,
// and then brings the coordinator up to date. No call waits for the network.
// Thread-safe.
class CoordinatorLink {
 public:
  struct Options {
    std::vector<HostPort> coordinators;
    std::string token;
    DialOptions dial;
    // With the addresses on which it listens. PeerAddresses says what becomes
    // of a wildcard.
    v1::Peer self;
    // Both are called on the link's threads. Each peer in a message has the
    // address at which this worker is to call it.
    std::function<void(v1::AttachResponse)> on_message;
    // The first answer was a refusal that trying again will not change.
    std::function<void(const absl::Status&)> on_refused;
  };

  explicit CoordinatorLink(Options options);
  // Says goodbye, if that takes only a moment.
  ~CoordinatorLink();

  // The claim is made again after each break, until Settle() or Leave().
  void Join(const v1::JoinGroupRequest& request, absl::Time deadline);
  void Settle(const std::string& member_id, const v1::Group& group);
  void Leave(const v1::JoinGroupRequest& request, Exit exit);

  // Queues any other message, and returns whether the worker is attached. Past
  // 64 MiB of them, it is dropped.
  bool Send(v1::AttachRequest message);

  // Gives up a stream on which the coordinator has fallen silent: after a
  // partition, TCP would take long to try again. Returns when to call it next.
  absl::Duration CheckPulse();

  // Why the worker is not attached, if it is not.
  absl::Status trouble() const;

 private:
  struct Membership {
    v1::JoinGroupRequest request;
    absl::Time deadline;
    // Set once it has a seat.
    std::optional<v1::AttachRequest::Running> generation;
    std::shared_ptr<const v1::GenerationFault> fault;
  };

  void Run();
  absl::Status Attach(const Endpoints::Connection& coordinator);
  void Greet(v1::Peer self) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Enqueue(v1::AttachRequest message) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnMessage(v1::AttachResponse message);
  // Runs each task that Attach() puts into `writing_`.
  void RunWriter();
  // Waits for the next message or heartbeat. False when the stream is to end.
  bool NextMessage(v1::AttachRequest& message);

  const Options options_;

  mutable absl::Mutex mutex_;
  std::map<std::string, Membership> members_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::shared_ptr<const v1::GenerationFault>> lingering_
      ABSL_GUARDED_BY(mutex_);
  std::deque<v1::AttachRequest> outbox_ ABSL_GUARDED_BY(mutex_);
  size_t outbox_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status trouble_ ABSL_GUARDED_BY(mutex_) =
      absl::UnavailableError("it is still connecting");
  absl::Duration heartbeat_ ABSL_GUARDED_BY(mutex_) = absl::Seconds(1);
  absl::Time next_heartbeat_ ABSL_GUARDED_BY(mutex_);
  int64_t attempts_ ABSL_GUARDED_BY(mutex_) = 0;
  // Of the current stream.
  int silent_pulses_ ABSL_GUARDED_BY(mutex_) = 0;
  grpc::ClientContext* context_ ABSL_GUARDED_BY(mutex_) = nullptr;
  bool broken_ ABSL_GUARDED_BY(mutex_) = false;
  bool ever_attached_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  // Set while the current stream is being written.
  std::function<void()> writing_ ABSL_GUARDED_BY(mutex_);
  bool reader_has_ended_ ABSL_GUARDED_BY(mutex_) = false;

  // Both outlive the streams, so that attaching again works when no thread can
  // be started.
  std::thread writer_;
  std::thread reader_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_COORDINATOR_LINK_H_
