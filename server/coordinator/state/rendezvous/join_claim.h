#ifndef MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_JOIN_CLAIM_H_
#define MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_JOIN_CLAIM_H_

#include <optional>
#include <string>
#include <vector>

#include "core/protocol/reports.h"
#include "server/coordinator/state/rendezvous/leases.h"

namespace muster {

// A process's request to be a rank of the next generation. Claims are not
// stored: the process or its worker repeats the claim after it reconnects.
struct JoinClaim {
  v1::JoinGroupRequest request;
  absl::Time deadline;
  // A claim has either the worker that it came through, or a waiting call.
  std::optional<v1::Peer> worker;
  Caller<v1::JoinGroupResponse> caller;
  // For a subgroup, the number in the top group of each of its ranks.
  std::vector<int> top_ranks;
  // For a subgroup, the top group and its generation.
  v1::Parent top;
  absl::Time since;
};

// Validates the parts of a request that do not depend on the group's state.
absl::Status CheckClaim(const v1::JoinGroupRequest& request);
absl::Status CheckOptions(const v1::GroupOptions& options);
absl::Status CheckElasticity(const v1::Elasticity& sizes, int size);
absl::Status CheckSize(const char* field, int size);

inline constexpr char kBackend[] = "gloo";

// Sends `error` to the process that made `claim`.
void Refuse(const JoinClaim& claim, const absl::Status& error,
            const Leases& leases, Step& step);

// Returns a text such as `group "train" of job "j"`.
std::string NameOf(const v1::Group& group);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_JOIN_CLAIM_H_
