#ifndef MUSTER_CLI_LAUNCH_STATE_FOLDER_H_
#define MUSTER_CLI_LAUNCH_STATE_FOLDER_H_

#include <string>

#include "absl/status/statusor.h"

namespace muster {

// Where this user's coordinator keeps its state by default, and private servers
// their logs: $XDG_STATE_HOME/muster, or ~/.local/state/muster. It may not
// exist yet.
absl::StatusOr<std::string> StateFolder();

}  // namespace muster

#endif  // MUSTER_CLI_LAUNCH_STATE_FOLDER_H_
