#ifndef MUSTER_CLI_LAUNCH_LAUNCHER_H_
#define MUSTER_CLI_LAUNCH_LAUNCHER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace muster {

inline constexpr int kMaxLaunchedRanks = 4096;

struct LaunchOptions {
  std::vector<std::string> command;
  int ranks = 1;
  int workers = 1;
  // The job's name. If it is empty, a unique name is generated.
  std::string job;
  // The addresses of a running coordinator, or empty for a private one.
  std::string coordinator;
  bool keep_going = false;
  // How many times failed ranks are restarted, in total for the job.
  int restarts = 0;
  // The address for the private coordinator's dashboard, or empty for none.
  std::string http;
};

// Runs a job by starting the command once for each rank. The ranks use the
// worker in MUSTER_WORKER. If that is not set, this starts workers, and also a
// coordinator unless one is given.
//
// Returns 0 if all ranks succeed, and otherwise the exit code of the first rank
// that failed. If a signal killed that rank or stopped this process, it returns
// 128 plus the signal's number. The calling process must be single-threaded.
absl::StatusOr<int> Launch(const LaunchOptions& options);

}  // namespace muster

#endif  // MUSTER_CLI_LAUNCH_LAUNCHER_H_
