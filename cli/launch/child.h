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

// Starts a program with `variables` added to its environment. The child runs in
// its own process group, so a terminal's Ctrl-C reaches it only if this process
// forwards the signal. The child gets `orphan_signal` if this process dies. If
// `input` and `output` are valid, they become its standard input and output.
// The child never reads from a terminal.
//
// The calling process must be single-threaded.
absl::StatusOr<pid_t> StartChild(const std::vector<std::string>& command,
                                 const Environment& variables,
                                 int orphan_signal, const Fd& input = Fd(),
                                 const Fd& output = Fd());

}  // namespace muster

#endif  // MUSTER_CLI_LAUNCH_CHILD_H_
