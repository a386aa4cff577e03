#ifndef MUSTER_CORE_COORDINATION_LEASES_H_
#define MUSTER_CORE_COORDINATION_LEASES_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/coordination/step.h"
#include "muster/v1/workers.pb.h"

namespace muster {

inline constexpr absl::Duration kLease = absl::Seconds(10);

// The coordinator's end of a worker's stream. Both do nothing once it is over.
struct WorkerStream {
  uint64_t id;
  std::function<void(std::shared_ptr<const v1::AttachResponse>)> send;
  std::function<void(const absl::Status&)> close;
};

// The workers that count as alive, by incarnation. A broken stream does not end
// a lease: the worker may be well, and its groups go on.
class Leases {
 public:
  struct Lease {
    v1::Peer peer;
    absl::Time end;
    std::optional<WorkerStream> stream;
  };

  // Grants or renews a lease, and closes the worker's earlier stream. The lease
  // of a disconnected worker of the same name is due at once.
  absl::Status Connect(const v1::Peer& peer, WorkerStream stream, Step& step);
  // Grants a lease to a worker that stored state mentions.
  void Expect(const v1::Peer& peer, absl::Time now);
  // Renews the lease of the worker on that stream and returns it, if any.
  Lease* Renew(uint64_t stream_id, absl::Time now);
  void Disconnect(Lease& lease, const absl::Status& reason, Step& step);
  void DisconnectAll(const absl::Status& reason, Step& step);
  // Removes and returns the workers whose leases have ended.
  std::vector<v1::Peer> TakeEnded(Step& step);

  bool IsConnected(const std::string& incarnation) const;
  // Does nothing for a worker that is not connected.
  void Send(const std::string& incarnation,
            std::shared_ptr<const v1::AttachResponse> message,
            Step& step) const;
  const std::map<std::string, Lease>& all() const { return leases_; }

 private:
  std::map<std::string, Lease> leases_;
  absl::flat_hash_map<uint64_t, std::string> by_stream_;
  absl::Time last_check_ = absl::InfiniteFuture();
};

}  // namespace muster

#endif  // MUSTER_CORE_COORDINATION_LEASES_H_
