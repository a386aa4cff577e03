#include "cli/launch/state_folder.h"

#include "cli/flags/flag_values.h"
#include "core/base/process.h"

namespace muster {

absl::StatusOr<std::string> StateFolder() {
  // The XDG specification says that a relative path counts as none.
  const std::string base = GetEnv("XDG_STATE_HOME");
  if (base.starts_with('/')) return base + "/muster";
  return ExpandHome("~/.local/state/muster");
}

}  // namespace muster
