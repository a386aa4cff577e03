#include "client/cpp/launchers.h"

#include "absl/strings/str_cat.h"
#include "client/cpp/environment.h"
#include "core/base/process.h"
#include "core/base/status.h"

namespace muster {
namespace {

struct Launcher {
  const char* rank;
  const char* size;
};

// The inner ones first: torchrun and mpirun run inside Slurm's jobs and pods,
// and their ranks inherit the variables of those.
constexpr Launcher kLaunchers[] = {
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_NTASKS"},
    // Kubernetes does not tell the number of completions.
    {"JOB_COMPLETION_INDEX", "WORLD_SIZE"}};

const Launcher& FindLauncher() {
  for (const Launcher& launcher : kLaunchers) {
    if (!GetEnv(launcher.rank).empty()) return launcher;
  }
  return kLaunchers[0];
}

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

}  // namespace muster
