#ifndef MUSTER_CLIENT_CPP_GROUP_JOINED_GROUPS_H_
#define MUSTER_CLIENT_CPP_GROUP_JOINED_GROUPS_H_

#include <memory>

#include "client/cpp/group/membership.h"

namespace muster {

// The groups that this process is a member of. Thread-safe.

// Fails if the process still holds the place that `join_state` asks for, as it
// does when a notebook's cell is run again.
absl::Status CheckNotJoined(const JoinState& join_state);

void NoteJoined(Membership& membership);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_GROUP_JOINED_GROUPS_H_
