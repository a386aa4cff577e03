#ifndef MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_JOIN_CLAIM_H_
#define MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_JOIN_CLAIM_H_

#include <optional>
#include <string>
#include <vector>

#include "core/protocol/reports.h"
#include "server/coordinator/state/rendezvous/leases.h"

namespace muster {

// A process's request to be a rank of the next generation. Claims are not
// stored: whoever makes one makes it again after a break.
struct JoinClaim {
  v1::JoinGroupRequest request;
  absl::Time deadline;
  // Either the worker that it came through, or the call that waits.
  std::optional<v1::Peer> worker;
  Caller<v1::JoinGroupResponse> caller;
  // For a subgroup, the number in the top group of each of its ranks.
  std::vector<int> top_ranks;
  // For a subgroup, the generation of that group.
  v1::Parent top;
  absl::Time since;
};

// Checks all of a request that does not depend on its group.
absl::Status CheckClaim(const v1::JoinGroupRequest& request);
absl::Status CheckOptions(const v1::GroupOptions& options);
absl::Status CheckSize(const char* field, int size);

inline constexpr char kBackend[] = "gloo";

// Tells the process behind `claim` that it gets no rank.
void Refuse(const JoinClaim& claim, const absl::Status& error,
            const Leases& leases, Step& step);

// "group \"train\" of job \"j\"".
std::string NameOf(const v1::Group& group);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_JOIN_CLAIM_H_
