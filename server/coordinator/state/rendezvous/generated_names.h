#ifndef MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_GENERATED_NAMES_H_
#define MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_GENERATED_NAMES_H_

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

// Tells the names that Muster's clients make up from those that users choose.
// What has a generated name expires, so a name in doubt counts as the user's.
namespace muster {

class GroupTable;

// Whether it has the exact form of a name from `muster run`, from the PyTorch
// backend, or from the variables of Slurm or Open MPI.
bool IsGeneratedJobName(absl::string_view name);

// The ids of the job's latest meetings for muster:// and for torchrun. Each
// writes its keys under "ID/".
std::vector<std::string> LatestMeetings(GroupTable& groups,
                                        const std::string& job);

// The "ID" of a key that has the form "ID/...", or else nothing.
absl::string_view PossibleMeetingOf(absl::string_view key);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_GENERATED_NAMES_H_
