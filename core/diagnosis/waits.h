#ifndef MUSTER_CORE_DIAGNOSIS_WAITS_H_
#define MUSTER_CORE_DIAGNOSIS_WAITS_H_

#include <optional>
#include <string>
#include <vector>

#include "core/diagnosis/process_index.h"

namespace muster {

// Parties that wait at one place for others.
struct Wait {
  enum Kind { kCollective, kTransfer, kJoin, kCommit, kFailure };

  Kind kind = kCollective;
  const v1::Group* group = nullptr;
  // Null unless it is a work. That of the one who has waited longest.
  const v1::PendingCall* work = nullptr;
  absl::Duration waited;
  std::vector<int> waiters;
  std::vector<int> awaited;
};

struct Waits {
  // Those that have lasted.
  std::vector<Wait> stuck;
  // Of the others, how long the longest has, and who is in one.
  absl::Duration longest_young = -absl::InfiniteDuration();
  absl::flat_hash_set<int> young;
};

// Who waits for whom. A wait has lasted after `patience`; one for a transfer
// only if its rank has submitted nothing else for as long, since a receive may
// rightly be posted long ahead. A stopped party waits for nobody.
Waits FindWaits(const JobSnapshot& snapshot, ProcessIndex& index,
                absl::Duration patience);

// The parties on both ends of the connections over which an envelope has been
// due for `patience`, although all ranks have made their call.
std::vector<int> FindBrokenLinks(const ProcessIndex& index,
                                 absl::Duration patience);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_WAITS_H_
