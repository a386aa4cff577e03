#ifndef MUSTER_CORE_DIAGNOSIS_ENGINE_H_
#define MUSTER_CORE_DIAGNOSIS_ENGINE_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "core/diagnosis/model/job_snapshot.h"

namespace muster {

// The diagnosis engine decides which ranks are at fault. Its only input is a
// JobSnapshot, and it does no I/O. It answers four questions:
//
//   DiagnoseCollective   Why has this collective failed? A worker asks this,
//                        with a snapshot of the one group.
//   FindRootCause        Whom are the absent ranks waiting for? The coordinator
//                        asks this when a worker reports a timeout.
//   FindWatchedFault     Has a watched job failed? No worker runs its calls, so
//                        the coordinator asks this in each round of diagnosis.
//   DiagnoseJob          What is wrong with this job? The coordinator asks this
//                        for `muster why`, and whenever a job has waited long.
//
// All four find the ranks and their states with a ProcessIndex, and compare
// their calls with model/call_sides.h. The last three then follow the waits
// between the ranks to their roots (model/waits.h, model/wait_graph.h).

// What has made a worker ask about a collective.
struct Symptom {
  enum Kind { kMismatch, kTimeout, kLostPeer };

  Kind kind;
  int64_t sequence_number = 0;
  // For kTimeout.
  absl::Duration timeout;
  // For kLostPeer: the peers at the two ends of the connection, and its error.
  int self = 0;
  int lost_peer = 0;
  absl::Status loss;
};

struct CollectiveDiagnosis {
  v1::Fault fault;
  // Whether the fault blames ranks that did not arrive in time. They may be
  // waiting for others, and FindRootCause() can find those.
  bool blames_absent_ranks = false;
};

// `snapshot` must have exactly one active group, with the ranks' statuses for
// the symptom's collective. The fault is the first of these that applies: a
// dead worker, a silent worker, a broken connection, absent ranks, the minority
// in a mismatch, ranks that stall their staging, and the last rank to arrive.
CollectiveDiagnosis DiagnoseCollective(const Symptom& symptom,
                                       const JobSnapshot& snapshot);

// Returns the fault of a timeout, with the blame moved to the ranks that the
// absent ranks are waiting for. Returns the worker's own fault if their waits
// cannot be followed.
v1::Fault FindRootCause(const v1::Overdue& overdue,
                        const JobSnapshot& snapshot);

struct WatchedFault {
  std::optional<v1::GenerationFault> fault;
  // Whether something has gone wrong, but more ranks may still be heard from.
  // The caller should then look again.
  bool premature = false;
  // Whether the snapshot's dispute has turned out to be no mismatch. The caller
  // should then drop it, and look again.
  bool dispute_is_void = false;
};

// Returns the first failure of a job's watched ranks, unless one of its watched
// groups has a fault already. The fault is the first of these that applies: a
// mismatch, the first rank that died, and whatever made the backend fail.
WatchedFault FindWatchedFault(const JobSnapshot& snapshot);

struct Diagnosis {
  v1::WhyResponse verdict;
  // Whether some waits are too recent to count yet, and could change the
  // verdict. The caller should then look again.
  bool premature = false;
};

// A wait counts once it has lasted for `patience`. `watched` is how long the
// caller has been looking at the job. The verdict is the first of these that
// applies: a failure, a silent worker, a dead rank, waits and stopped ranks, an
// elastic group that is too small, workers that cannot reach each other, ranks
// that Muster does not see, and a job in which no rank calls anything.
Diagnosis DiagnoseJob(const JobSnapshot& snapshot, absl::Duration patience,
                      absl::Duration watched);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_ENGINE_H_
