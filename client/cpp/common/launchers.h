#ifndef MUSTER_CLIENT_CPP_COMMON_LAUNCHERS_H_
#define MUSTER_CLIENT_CPP_COMMON_LAUNCHERS_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"

// Reads the rank, the size and the job's name from the environment variables
// that launchers set.
namespace muster {

struct Place {
  int rank;
  int size;
};

// Returns the rank and size. A value that is not given comes from the first of
// these launchers whose variables are set: torchrun or `muster run`, Open MPI,
// MPICH, Slurm, a Kubernetes Indexed Job.
absl::StatusOr<Place> PlaceOrEnv(std::optional<int> rank,
                                 std::optional<int> size);

// Returns `given`, or else MUSTER_JOB, or else a name built from the launcher's
// id for the run.
absl::StatusOr<std::string> JobOrEnv(const std::string& given);

// Returns the job's name for a rank that has no worker, and so needs private
// servers on its own host. The name is JobOrEnv() if that succeeds, and
// otherwise a name that all processes of this program share. Fails if the ranks
// may be on several hosts, or cannot be distinguished from the ranks of another
// job.
absl::StatusOr<std::string> LocalJob(const std::string& given);

// Sets the id that distinguishes this program's processes from all others. The
// default id is chosen when the library is loaded, so forked children share it.
void SetProgramId(const std::string& id);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COMMON_LAUNCHERS_H_
