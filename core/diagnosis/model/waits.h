#ifndef MUSTER_CORE_DIAGNOSIS_MODEL_WAITS_H_
#define MUSTER_CORE_DIAGNOSIS_MODEL_WAITS_H_

#include <optional>
#include <string>
#include <vector>

#include "core/diagnosis/model/process_index.h"

namespace muster {

// Processes that are waiting for other processes at the same point, such as one
// collective.
struct Wait {
  enum Kind { kCollective, kTransfer, kJoin, kCommit, kFailure, kStore };

  Kind kind = kCollective;
  const v1::Group* group = nullptr;
  // The call of the process that has waited longest. Null unless the wait is
  // for a collective, a transfer or the store.
  const v1::PendingCall* work = nullptr;
  absl::Duration waited;
  std::vector<int> waiters;
  std::vector<int> awaited;
};

struct Waits {
  // The waits that have lasted long enough to count.
  std::vector<Wait> stuck;
  // Calls of watched groups that all their ranks have made long enough ago, but
  // that have not finished. They await no process.
  std::vector<Wait> unfinished;
  // The other waits are "young". These are the duration of the longest young
  // wait, and the processes that are in a young wait.
  absl::Duration longest_young = -absl::InfiniteDuration();
  absl::flat_hash_set<int> young;
};

// Finds which processes are waiting for which others.
//
// A wait counts once it has lasted for `patience`. A wait for a transfer counts
// only if its rank has also submitted nothing else for that long, because a
// program may post a receive long before the send. A stopped process is never
// counted as waiting.
Waits FindWaits(const JobSnapshot& snapshot, ProcessIndex& index,
                absl::Duration patience);

// Finds the connections on which an envelope has not arrived, although all
// ranks made their call at least `patience` ago. Returns the processes on the
// workers at both ends of these connections.
std::vector<int> FindBrokenLinks(const ProcessIndex& index,
                                 absl::Duration patience);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_MODEL_WAITS_H_
