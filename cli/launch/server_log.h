#ifndef MUSTER_CLI_LAUNCH_SERVER_LOG_H_
#define MUSTER_CLI_LAUNCH_SERVER_LOG_H_

#include <fstream>
#include <string>

#include "absl/status/statusor.h"

namespace muster {

// Creates the log of a job's private servers, makes it this process's standard
// error, and returns its path. The log is in the "logs" folder of the state
// folder, where it is kept for a week. If that folder is not writable, the log
// is in the temporary folder.
absl::StatusOr<std::string> OpenServerLog(const std::string& job);

// Returns the last line of a log. If a server did not start, this line says
// why.
std::string LastLineOf(const std::string& path);

// Extracts the errors from a log that is still being written, such as the
// diagnosis of a stuck job or the death of a server.
class LoggedErrors {
 public:
  // An empty path is treated as an empty log.
  explicit LoggedErrors(const std::string& path) : file_(path) {}

  // Returns the lines of the errors that were logged since the last call.
  std::string TakeNew();

 private:
  std::ifstream file_;
  // The start of a line whose end has not been written yet.
  std::string line_;
  // Whether the current log entry is an error. An entry can have several lines.
  bool in_error_ = false;
};

}  // namespace muster

#endif  // MUSTER_CLI_LAUNCH_SERVER_LOG_H_
