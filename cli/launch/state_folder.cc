#include "cli/launch/state_folder.h"

#include "cli/flags/flag_values.h"
#include "core/base/process.h"

namespace muster {

absl::StatusOr<std::string> StateFolder() {
  // The XDG specification says to ignore a relative path.
  const std::string base = GetEnv("XDG_STATE_HOME");
  if (base.starts_with('/')) return base + "/muster";
  return ExpandHome("~/.local/state/muster");
}

}  // namespace muster
