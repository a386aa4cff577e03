#ifndef MUSTER_CLIENT_CPP_GROUP_JOINED_GROUPS_H_
#define MUSTER_CLIENT_CPP_GROUP_JOINED_GROUPS_H_

#include <memory>

#include "client/cpp/group/membership.h"

namespace muster {

// These functions track the groups that this process is a member of, to detect
// a second join of the same rank. Thread-safe.

// Fails if the process already holds the rank that `join_state` asks for. This
// happens when a notebook's cell is run again.
absl::Status CheckNotJoined(const JoinState& join_state);

void NoteJoined(Membership& membership);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_GROUP_JOINED_GROUPS_H_
