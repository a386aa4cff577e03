#include "core/base/log.h"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <deque>
#include <string>
#include <thread>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "core/base/json.h"
#include "google/protobuf/wrappers.pb.h"

namespace muster {
namespace {

constexpr size_t kMaxBacklogBytes = size_t{1} << 20;
constexpr absl::Duration kFlushPatience = absl::Seconds(1);

std::atomic<LogLevel> least_level = LogLevel::kInfo;
std::atomic<bool> as_json = false;
std::atomic<int64_t> dropped_lines = 0;

// FormatLine() and WriteLine() hold no lock that a forked child could inherit.
std::string FormatLine(LogLevel level, absl::string_view message) {
  constexpr const char* kNames[] = {"debug", "info", "warning", "error"};
  const char* name = kNames[static_cast<int>(level)];
  if (!as_json) {
    static const absl::TimeZone local = absl::LocalTimeZone();
    return absl::StrCat(
        absl::FormatTime("[%Y-%m-%d %H:%M:%E3S]", absl::Now(), local),
        " [muster] [", name, "] ", message, "\n");
  }
  google::protobuf::StringValue text;
  text.set_value(std::string(message));
  return absl::StrCat(absl::FormatTime(R"({"time":"%Y-%m-%dT%H:%M:%E3SZ")",
                                       absl::Now(), absl::UTCTimeZone()),
                      R"(,"level":")", name, R"(","message":)", ToJson(text),
                      "}\n");
}

// Using one write() for each line keeps the lines of several processes from
// being mixed.
void WriteLine(absl::string_view line) {
  while (!line.empty()) {
    const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
    if (written >= 0) {
      line.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd output = {STDERR_FILENO, POLLOUT};
      poll(&output, 1, -1);
    } else if (errno != EINTR) {
      ++dropped_lines;
      return;
    }
  }
}

// The queue of lines for standard error, and the thread that writes them. It is
// never destroyed, because the thread may be blocked forever.
class Backlog {
 public:
  Backlog() { std::thread(&Backlog::WriteForEver, this).detach(); }

  void Add(std::string line) {
    absl::MutexLock lock(&mutex_);
    if (bytes_ < kMaxBacklogBytes) {
      bytes_ += line.size();
      entries_.push_back({std::move(line)});
    } else {
      ++entries_.back().dropped_after;
      ++dropped_lines;
    }
  }

  bool Flush() {
    absl::MutexLock lock(&mutex_);
    while (!entries_.empty() || writing_) {
      if (progress_.WaitWithTimeout(&mutex_, kFlushPatience)) return false;
    }
    return true;
  }

 private:
  struct Entry {
    std::string line;
    // How many lines after this one were dropped because the queue was full.
    int64_t dropped_after = 0;
  };

  Entry TakeNext() {
    absl::MutexLock lock(&mutex_);
    writing_ = false;
    progress_.SignalAll();
    mutex_.Await(absl::Condition(
        +[](std::deque<Entry>* entries) { return !entries->empty(); },
        &entries_));
    writing_ = true;
    Entry entry = std::move(entries_.front());
    entries_.pop_front();
    bytes_ -= entry.line.size();
    return entry;
  }

  void WriteForEver() {
    while (true) {
      const Entry entry = TakeNext();
      WriteLine(entry.line);
      if (entry.dropped_after == 0) continue;
      WriteLine(FormatLine(
          LogLevel::kWarning,
          absl::StrCat("dropped ", entry.dropped_after,
                       " lines of this log, because standard error was not "
                       "read fast enough")));
    }
  }

  absl::Mutex mutex_;
  absl::CondVar progress_;
  std::deque<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
};

// Null while each thread writes its own lines.
std::atomic<Backlog*> backlog = nullptr;

}  // namespace

void LogLine(LogLevel level, absl::string_view message) {
  if (level < least_level) return;
  std::string line = FormatLine(level, message);
  if (Backlog* const lines = backlog) return lines->Add(std::move(line));
  WriteLine(line);
}

void SetLogLevel(LogLevel level) { least_level = level; }

void LogAsJson() { as_json = true; }

void LogInBackground() {
  if (backlog != nullptr) return;
  pthread_atfork(nullptr, nullptr, [] { backlog = nullptr; });
  backlog = new Backlog;
}

bool FlushLog() {
  Backlog* const lines = backlog;
  return lines == nullptr || lines->Flush();
}

int64_t DroppedLogLines() { return dropped_lines; }

void Die(const absl::Status& status) {
  LogLine(LogLevel::kError, status.message());
  FlushLog();
  std::abort();
}

}  // namespace muster
