#ifndef MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_SUBGROUPS_H_
#define MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_SUBGROUPS_H_

#include <string>

#include "absl/status/status.h"
#include "server/coordinator/state/rendezvous/group_state.h"

namespace muster {

// The rules for claims that name a parent. `parent` is null if the job has no
// such group.

// Checks a new claim, and sets its size and its `top_ranks`.
absl::Status PlaceInParent(JoinClaim& claim, const GroupState* parent);

// Fails once the subgroup cannot form any more: the parent's generation has
// ended, or a rank that it needs has left that.
absl::Status CheckParent(const v1::JoinGroupRequest& request,
                         const GroupState* parent);

// Such as "ranks 2, 0 of \"train\"".
std::string DescribeParent(const v1::JoinGroupRequest& request);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_SUBGROUPS_H_
