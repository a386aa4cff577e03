#ifndef MUSTER_CORE_BASE_LOG_H_
#define MUSTER_CORE_BASE_LOG_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace muster {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

// Writes a line to standard error. Any text from users must have passed through
// Printable().
void LogLine(LogLevel level, absl::string_view message);

// Drops lines below `level`, which is kInfo at first.
void SetLogLevel(LogLevel level);
// From now on, each line is a JSON object with "time", "level" and "message".
void LogAsJson();

// Makes a background thread write all later lines, so that logging never
// blocks. This is for servers, which must keep serving when nobody reads their
// standard error. Once 1 MiB of lines is waiting, further lines are dropped,
// and a later line says how many. A forked child process writes its lines
// directly again.
void LogInBackground();
// Waits until all queued lines are written. A process must call this before it
// exits. Returns false if standard error accepts nothing for a second.
bool FlushLog();
// How many lines were dropped from the backlog or could not be written.
int64_t DroppedLogLines();

template <typename... Parts>
void Log(LogLevel level, const Parts&... parts) {
  LogLine(level, absl::StrCat(parts...));
}

// Logs `status` and aborts the process. Use it only for a broken invariant,
// never for an error that input can cause.
[[noreturn]] void Die(const absl::Status& status);

}  // namespace muster

#endif  // MUSTER_CORE_BASE_LOG_H_
