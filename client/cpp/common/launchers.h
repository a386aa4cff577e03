#ifndef MUSTER_CLIENT_CPP_COMMON_LAUNCHERS_H_
#define MUSTER_CLIENT_CPP_COMMON_LAUNCHERS_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"

// What launchers tell a process through its environment.
namespace muster {

struct Place {
  int rank;
  int size;
};

// What is not given comes from the first launcher that has set its variables:
// torchrun or `muster run`, Open MPI, MPICH, Slurm, an Indexed Job.
absl::StatusOr<Place> PlaceOrEnv(std::optional<int> rank,
                                 std::optional<int> size);

// `given`, or MUSTER_JOB, or a name made of the launcher's id for the run.
absl::StatusOr<std::string> JobOrEnv(const std::string& given);

// The job of a rank that has no worker, and so needs private servers on its own
// host. That is JobOrEnv(), or a name that all processes of this program share.
// Fails if the ranks may be on several hosts, or cannot be told from the ranks
// of another job.
absl::StatusOr<std::string> LocalJob(const std::string& given);

// Tells the processes of this program from all others. By default it is chosen
// as the library is loaded, so forked children share it.
void SetProgramId(const std::string& id);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COMMON_LAUNCHERS_H_
