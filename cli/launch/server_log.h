#ifndef MUSTER_CLI_LAUNCH_SERVER_LOG_H_
#define MUSTER_CLI_LAUNCH_SERVER_LOG_H_

#include <fstream>
#include <string>

#include "absl/status/statusor.h"

namespace muster {

// Creates the log of a job's private servers, makes it this process's standard
// error, and returns its path. It lies in the state folder's "logs", where it
// is kept for a week, or among the temporary files if that cannot be written.
absl::StatusOr<std::string> OpenServerLog(const std::string& job);

// The last line of a log, which says why a server did not start.
std::string LastLineOf(const std::string& path);

// Picks the errors out of a log that is still being written. Among them are the
// verdict on a job that is stuck, and the death of a server.
class LoggedErrors {
 public:
  // An empty path stands for a log without entries.
  explicit LoggedErrors(const std::string& path) : file_(path) {}

  // The lines of those that were logged since the last call.
  std::string TakeNew();

 private:
  std::ifstream file_;
  // The start of a line whose end has not been written yet.
  std::string line_;
  // An entry can have several lines.
  bool in_error_ = false;
};

}  // namespace muster

#endif  // MUSTER_CLI_LAUNCH_SERVER_LOG_H_
