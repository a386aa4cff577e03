#ifndef MUSTER_CORE_BASE_LOG_H_
#define MUSTER_CORE_BASE_LOG_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace muster {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

// Writes to standard error. Users' text must have passed through Printable.
void LogLine(LogLevel level, absl::string_view message);

// Drops lines below `level`, which is kInfo at first.
void SetLogLevel(LogLevel level);
// From now on, each line is a JSON object with "time", "level" and "message".
void LogAsJson();

// For servers, which must serve on when nobody reads their standard error. From
// now on a thread writes the lines, and logging never waits. Lines beyond 1 MiB
// of backlog are dropped, and a later line says how many. The child of a fork
// writes its lines itself again.
void LogInBackground();
// Waits for the backlog to be written, as a process must before it exits.
// Returns false if standard error has taken nothing for a second.
bool FlushLog();
// How many lines were dropped from the backlog or could not be written.
int64_t DroppedLogLines();

template <typename... Parts>
void Log(LogLevel level, const Parts&... parts) {
  LogLine(level, absl::StrCat(parts...));
}

// For a broken invariant, never for anything that input can cause.
[[noreturn]] void Die(const absl::Status& status);

}  // namespace muster

#endif  // MUSTER_CORE_BASE_LOG_H_
