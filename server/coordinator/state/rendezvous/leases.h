#ifndef MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_LEASES_H_
#define MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_LEASES_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "muster/v1/workers.pb.h"
#include "server/coordinator/state/base/step.h"

namespace muster {

// The coordinator's end of a worker's stream. Both do nothing once it is over.
struct WorkerStream {
  uint64_t id;
  std::function<void(std::shared_ptr<const v1::AttachResponse>)> send;
  std::function<void(const absl::Status&)> close;
};

// The workers that count as alive, by incarnation. A broken stream does not end
// a lease: the worker may be well, and its groups go on. It is in doubt then,
// and its lease ends early if another worker finds its port closed.
//
// The coordinator's own absence counts against nobody. Its clock() stands still
// while it does not run, and no lease ends while it hears none of several
// workers.
class Leases {
 public:
  struct Lease {
    v1::Peer peer;
    absl::Time end;
    std::optional<WorkerStream> stream;
    // While it has no stream: since when, and when to ask after it next.
    absl::Time doubted_since;
    absl::Time next_question;
    // Set if it ends for more than silence.
    const char* fate = nullptr;
    // That of its latest Hello.
    int64_t attempt = 0;
  };
  struct Loss {
    std::string incarnation;
    std::string cause;
  };

  // The fate of a worker that has said goodbye.
  static constexpr char kStopping[] = "is stopping";

  explicit Leases(absl::Duration length) : length_(length) {}

  absl::Duration length() const { return length_; }
  // Each step starts with this.
  void Advance(absl::Time now);
  absl::Time clock() const { return clock_; }

  // Grants or renews the lease of a worker that has no stream. That of a
  // disconnected worker of the same name is due at once; returns whether there
  // is one.
  absl::StatusOr<bool> Connect(const v1::Peer& peer, int64_t attempt,
                               WorkerStream stream);
  // Grants a lease to a worker that stored state mentions.
  void Expect(const v1::Peer& peer);
  // Renews the lease of the worker on that stream and returns it, if any.
  Lease* Renew(uint64_t stream_id);
  // The incarnation of the worker on that stream.
  std::optional<std::string> OnStream(uint64_t stream_id) const;
  void Disconnect(const std::string& incarnation, const absl::Status& reason,
                  Step& step);
  void DisconnectAll(const absl::Status& reason, Step& step);
  // The workers in doubt that it is time to ask after.
  absl::flat_hash_set<std::string> TakeDoubted();
  // Makes a worker's lease due, if it is in doubt.
  void ConfirmDeath(const std::string& incarnation);
  // Removes and returns the workers whose leases have ended.
  std::vector<Loss> TakeEnded(Step& step);

  bool IsConnected(const std::string& incarnation) const;
  // Does nothing for a worker that is not connected.
  void Send(const std::string& incarnation,
            std::shared_ptr<const v1::AttachResponse> message,
            Step& step) const;
  const std::map<std::string, Lease>& all() const { return leases_; }
  // How many have ended without a goodbye.
  int64_t lost() const { return lost_; }

 private:
  void Hear();

  const absl::Duration length_;
  std::map<std::string, Lease> leases_;
  absl::flat_hash_map<uint64_t, std::string> by_stream_;
  // Each name with its incarnations.
  std::set<std::pair<std::string, std::string>> by_name_;
  absl::Time now_ = absl::InfiniteFuture();
  absl::Time clock_;
  // When any worker last spoke, and whether the silence since is of all of
  // them.
  absl::Time heard_;
  bool cut_off_ = false;
  int64_t lost_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_LEASES_H_
