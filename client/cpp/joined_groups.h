#ifndef MUSTER_CLIENT_CPP_JOINED_GROUPS_H_
#define MUSTER_CLIENT_CPP_JOINED_GROUPS_H_

#include <memory>

#include "client/cpp/membership.h"

namespace muster {

// The groups that this process is a member of. Thread-safe.

// Fails if the process still holds the place that `enrolment` asks for, as it
// does when a notebook's cell is run again.
absl::Status CheckNotJoined(const Enrolment& enrolment);

void NoteJoined(Membership& membership);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_JOINED_GROUPS_H_
