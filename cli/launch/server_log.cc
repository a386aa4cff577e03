#include "cli/launch/server_log.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "cli/launch/state_folder.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/io/fd.h"

namespace muster {
namespace {

constexpr std::chrono::days kKeepLogs(7);
constexpr size_t kMaxJobInFileName = 64;

absl::StatusOr<std::string> CreateLog(const std::string& prefix,
                                      std::string job) {
  job.resize(std::min(job.size(), kMaxJobInFileName));
  std::replace_if(
      job.begin(), job.end(), [](char c) { return !absl::ascii_isalnum(c); },
      '-');
  std::string path = absl::StrCat(
      prefix,
      absl::FormatTime("%Y%m%d-%H%M%S-", absl::Now(), absl::UTCTimeZone()), job,
      "-XXXXXX.log");
  const Fd file(mkostemps(path.data(), /*suffixlen=*/4, O_APPEND | O_CLOEXEC));
  if (!file.valid() || dup2(file.get(), STDERR_FILENO) < 0)
    return SystemError("cannot create the log ", Quoted(path));
  return path;
}

absl::StatusOr<std::string> CreateLogInStateFolder(const std::string& job) {
  MUSTER_ASSIGN_OR_RETURN(const std::filesystem::path state, StateFolder());
  std::error_code ignored;
  std::filesystem::create_directories(state.parent_path(), ignored);
  const std::filesystem::path logs = state / "logs";
  // Only the owner gets access, because a coordinator may keep its secrets in
  // the same folder.
  for (const std::filesystem::path& folder : {state, logs})
    mkdir(folder.c_str(), 0700);
  const auto oldest = std::filesystem::file_time_type::clock::now() - kKeepLogs;
  for (const auto& entry : std::filesystem::directory_iterator(logs, ignored)) {
    if (entry.path().extension() == ".log" &&
        entry.last_write_time(ignored) < oldest)
      unlink(entry.path().c_str());
  }
  return CreateLog(logs.string() + "/", job);
}

}  // namespace

absl::StatusOr<std::string> OpenServerLog(const std::string& job) {
  absl::StatusOr<std::string> path = CreateLogInStateFolder(job);
  if (path.ok()) return path;
  // Containers often have a home folder that cannot be written.
  std::error_code error;
  const std::filesystem::path temporary =
      std::filesystem::temp_directory_path(error);
  return CreateLog(
      std::filesystem::absolute(error ? "/tmp" : temporary) / "muster-", job);
}

std::string LastLineOf(const std::string& path) {
  std::ifstream file(path);
  std::string last;
  for (std::string line; std::getline(file, line);) last = line;
  return Printable(last);
}

std::string LoggedErrors::TakeNew() {
  std::string errors;
  file_.clear();
  for (std::string part; std::getline(file_, part);) {
    line_ += part;
    if (file_.eof()) break;
    if (absl::StrContains(line_, "] [muster] ["))
      in_error_ = absl::StrContains(line_, "] [muster] [error] ");
    if (in_error_) absl::StrAppend(&errors, line_, "\n");
    line_.clear();
  }
  return errors;
}

}  // namespace muster
