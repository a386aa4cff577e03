#include "client/cpp/common/launchers.h"

#include <fstream>
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "client/cpp/common/environment.h"
#include "core/base/process.h"
#include "core/base/secret.h"
#include "core/base/status.h"

namespace muster {
namespace {

struct Launcher {
  const char* rank;
  const char* size;
};

// The innermost launchers come first. torchrun and mpirun run inside Slurm jobs
// and Kubernetes pods, so their ranks also inherit the outer launcher's
// variables.
constexpr Launcher kLaunchers[] = {
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_NTASKS"},
    // Kubernetes sets no variable for the number of completions.
    {"JOB_COMPLETION_INDEX", "WORLD_SIZE"}};

const Launcher& FindLauncher() {
  for (const Launcher& launcher : kLaunchers) {
    if (!GetEnv(launcher.rank).empty()) return launcher;
  }
  return kLaunchers[0];
}

// Returns whether the rank variable was already set when the process started.
// Returns false if the process has set the variable itself, as the processes of
// a multiprocessing script do.
bool WasLaunchedAsRank() {
  std::ifstream initial("/proc/self/environ");
  const std::string start = absl::StrCat(FindLauncher().rank, "=");
  for (std::string variable; std::getline(initial, variable, '\0');) {
    if (variable.starts_with(start)) return true;
  }
  return false;
}

bool SpansHosts() {
  const auto differ = [](const char* local, const std::string& all) {
    return !GetEnv(local).empty() && GetEnv(local) != all;
  };
  const std::string size = GetEnv(FindLauncher().size);
  return differ("LOCAL_WORLD_SIZE", size) ||
         differ("OMPI_COMM_WORLD_LOCAL_SIZE", size) ||
         differ("MPI_LOCALNRANKS", size) ||
         (FindLauncher().rank == std::string("SLURM_PROCID") &&
          differ("SLURM_STEP_NUM_NODES", "1")) ||
         (FindLauncher().rank == std::string("JOB_COMPLETION_INDEX") &&
          size != "1");
}

ABSL_CONST_INIT absl::Mutex program_mutex(absl::kConstInit);
std::string* const program_id = new std::string(RandomId());

}  // namespace

absl::StatusOr<Place> PlaceOrEnv(std::optional<int> rank,
                                 std::optional<int> size) {
  const Launcher& launcher = FindLauncher();
  Place place;
  MUSTER_ASSIGN_OR_RETURN(place.rank, GivenOrEnv(rank, launcher.rank, "rank"));
  MUSTER_ASSIGN_OR_RETURN(place.size, GivenOrEnv(size, launcher.size, "size"));
  return place;
}

absl::StatusOr<std::string> JobOrEnv(const std::string& given) {
  absl::StatusOr<std::string> job = GivenOrEnv(given, "MUSTER_JOB", "job");
  if (job.ok()) return job;
  if (const std::string id = GetEnv("TORCHELASTIC_RUN_ID");
      !id.empty() && id != "none")
    return id;
  if (const std::string id = GetEnv("SLURM_JOB_ID");
      !id.empty() && GetEnv("OMPI_COMM_WORLD_RANK").empty())
    return absl::StrCat("slurm-", id, ".", GetEnv("SLURM_STEP_ID"));
  if (const std::string id = GetEnv("PMIX_NAMESPACE"); !id.empty()) return id;
  return job;
}

absl::StatusOr<std::string> LocalJob(const std::string& given) {
  constexpr char kNoWorker[] =
      "no worker is given and MUSTER_WORKER is not set, ";
  if (!GetEnv("MUSTER_COORDINATOR").empty())
    return Invalid(
        kNoWorker,
        "but MUSTER_COORDINATOR is; set MUSTER_WORKER to one of that "
        "coordinator's "
        "workers, or unset MUSTER_COORDINATOR to get private servers");
  if (SpansHosts())
    return Invalid(
        kNoWorker,
        "and private servers serve only one host, while this job has several; "
        "run `muster worker` on each host");
  if (absl::StatusOr<std::string> job = JobOrEnv(given); job.ok()) return job;
  // While torchrun's agent listens on that port, no other job can have it.
  if (!GetEnv("TORCHELASTIC_RUN_ID").empty())
    return "local-port-" + GetEnv("MASTER_PORT");
  if (WasLaunchedAsRank())
    return Invalid(
        kNoWorker,
        "and the job has no name by which its ranks could find their private "
        "servers; set MUSTER_JOB, or start the ranks with `muster run`");
  absl::MutexLock lock(&program_mutex);
  return "local-" + program_id->substr(0, 16);
}

void SetProgramId(const std::string& id) {
  absl::MutexLock lock(&program_mutex);
  *program_id = id;
}

}  // namespace muster
