#ifndef MUSTER_CLI_PRIVATE_JOBS_H_
#define MUSTER_CLI_PRIVATE_JOBS_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"

// A job with servers of its own has a folder "muster-*" among the temporary
// files. In it, this file says how to reach them: a line NAME=VALUE for each of
// MUSTER_JOB, MUSTER_COORDINATOR, MUSTER_WORKER and MUSTER_TOKEN.
namespace muster {

inline constexpr char kSettingsFile[] = "settings";

// The settings of this user's running job of that name, or of the only one.
absl::StatusOr<std::map<std::string, std::string>> FindPrivateJob(
    const std::string& name);

}  // namespace muster

#endif  // MUSTER_CLI_PRIVATE_JOBS_H_
