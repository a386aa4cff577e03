#ifndef MUSTER_CORE_DIAGNOSIS_WATCHED_WAITS_H_
#define MUSTER_CORE_DIAGNOSIS_WATCHED_WAITS_H_

#include <vector>

#include "core/diagnosis/model/waits.h"

namespace muster {

// Rules for the waits of watched ranks, about which Muster knows other things
// than about its own ranks.

// Returns the processes on the hosts that TCP cannot reach. If all connections
// that lose data have one host in common, that host is blamed. Otherwise both
// ends of each connection are.
std::vector<int> FindUnreachable(const ProcessIndex& index);

// Whether no waiting process can go on by itself. A process that has only
// started an asynchronous call may still make the call that others wait for.
bool AreAllBlocked(const Waits& waits, const ProcessIndex& index);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_WATCHED_WAITS_H_
