#ifndef MUSTER_SERVER_WORKER_FAILURES_FAULTS_H_
#define MUSTER_SERVER_WORKER_FAILURES_FAULTS_H_

#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "muster/v1/rendezvous.pb.h"

namespace muster {

// These make the faults whose cause is known without asking other workers.

// Blames one rank, and says where it runs.
v1::Fault FaultOfRank(const v1::Generation& generation, int rank,
                      v1::Fault::Kind kind, absl::string_view cause);

// Blames all the ranks of the worker with the index `peer`.
v1::Fault FaultOfWorker(const v1::Generation& generation, int peer,
                        v1::Fault::Kind kind, absl::string_view cause);

// `rank` has aborted the group. `reason` is the user's text, and may be empty.
v1::Fault FaultOfAbort(const v1::Generation& generation, int rank,
                       absl::string_view reason);

// `rank` has passed on a fault that it got in another group. This drops
// whatever is invalid or too long in `reported`.
v1::Fault FaultReportedBy(const v1::Generation& generation, int rank,
                          const v1::Fault& reported);

// A transfer has timed out before `rank` could submit it, because an earlier
// work still uses its memory.
v1::Fault FaultOfHeldTransfer(const v1::Generation& generation, int rank,
                              absl::string_view description,
                              absl::Duration timeout);

// Turns the fault that ended a group into the fault of its `subgroup`.
v1::Fault FaultOfParent(const v1::Generation& subgroup, v1::Fault fault);

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_FAILURES_FAULTS_H_
