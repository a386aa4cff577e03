#ifndef MUSTER_CLI_LAUNCH_CHILD_H_
#define MUSTER_CLI_LAUNCH_CHILD_H_

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/io/fd.h"

namespace muster {

using Environment = std::map<std::string, std::string>;

// The path of the running binary.
std::string OwnPath();

// Starts a program in a process group of its own, so that a terminal's Ctrl-C
// reaches it only through this process, and with `variables` added to the
// environment. It gets `orphan_signal` if this process dies. If `input` and
// `output` are valid, they are its standard input and output. It reads no
// terminal. The caller must have one thread.
absl::StatusOr<pid_t> StartChild(const std::vector<std::string>& command,
                                 const Environment& variables,
                                 int orphan_signal, const Fd& input = Fd(),
                                 const Fd& output = Fd());

}  // namespace muster

#endif  // MUSTER_CLI_LAUNCH_CHILD_H_
