#ifndef MUSTER_SERVER_WORKER_FAILURES_DIAGNOSIS_H_
#define MUSTER_SERVER_WORKER_FAILURES_DIAGNOSIS_H_

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "muster/v1/rendezvous.pb.h"
#include "muster/wire/v1/peer.pb.h"

namespace muster {

// What an inquiry among the workers has found out about one collective.
struct PeerStatus {
  enum class Trigger { kMismatch, kTimeout, kLostPeer };

  Trigger trigger;
  // The worker that inquires.
  int self = 0;
  int64_t sequence_number = 0;
  // For kTimeout.
  absl::Duration timeout;
  // For kLostPeer: the peer, and what became of the connection.
  int lost_peer = 0;
  absl::Status loss;

  std::vector<wire::v1::RankState> ranks;
  // The peers that could not be asked, and those that have not answered.
  std::map<int, absl::Status> unreachable;
  std::set<int> silent;
};

// Names the cause and the ranks at fault. It takes the first that applies of: a
// dead worker, a silent worker, a broken connection, absent ranks, the minority
// of a mismatch, ranks that stall their staging, and the last rank to arrive.
v1::Fault Diagnose(PeerStatus findings, const v1::Generation& generation);
// Whether that is for a timeout with absent ranks.
bool BlamesTheAbsent(const PeerStatus& findings);

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_FAILURES_DIAGNOSIS_H_
