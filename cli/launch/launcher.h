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
  // If empty, a unique name.
  std::string job;
  bool keep_going = false;
  // How many times in all a rank that fails is started again.
  int restarts = 0;
  // Where the private coordinator is to serve its dashboard, if anywhere.
  std::string http;
};

// Runs a command as each rank of a job, on the worker in MUSTER_WORKER or else
// on a private cluster. Returns 0, the exit code of the first rank to fail, or
// 128 plus the signal that ended it or this process. The caller must have one
// thread.
absl::StatusOr<int> Launch(const LaunchOptions& options);

}  // namespace muster

#endif  // MUSTER_CLI_LAUNCH_LAUNCHER_H_
