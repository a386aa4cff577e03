#ifndef MUSTER_CLI_SERVER_LOG_H_
#define MUSTER_CLI_SERVER_LOG_H_

#include <string>

#include "absl/status/statusor.h"

namespace muster {

// Creates the log of a job's private servers, makes it this process's standard
// error, and returns its path. It lies in the state folder's "logs", where it
// is kept for a week, or among the temporary files if that cannot be written.
absl::StatusOr<std::string> OpenServerLog(const std::string& job);

// The last line of a log, which says why a server did not start.
std::string LastLineOf(const std::string& path);

}  // namespace muster

#endif  // MUSTER_CLI_SERVER_LOG_H_
