#ifndef MUSTER_CLI_LAUNCH_STATE_FOLDER_H_
#define MUSTER_CLI_LAUNCH_STATE_FOLDER_H_

#include <string>

#include "absl/status/statusor.h"

namespace muster {

// Returns the user's state folder: $XDG_STATE_HOME/muster, or else
// ~/.local/state/muster. A coordinator keeps its state there by default, and
// private servers keep their logs there. The folder may not exist yet.
absl::StatusOr<std::string> StateFolder();

}  // namespace muster

#endif  // MUSTER_CLI_LAUNCH_STATE_FOLDER_H_
