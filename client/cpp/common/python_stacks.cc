#include "client/cpp/common/python_stacks.h"

#include <sched.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <memory>
#include <optional>
#include <system_error>
#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "core/base/status.h"
#include "core/diagnosis/stacks.h"

namespace muster {

namespace {

constexpr absl::Duration kGilPatience = absl::Milliseconds(100);
// A failed read is repeated for this long.
constexpr absl::Duration kRetryTime = absl::Milliseconds(300);
constexpr absl::Duration kRetryPause = absl::Milliseconds(2);
constexpr char kReadFailed[] = "Python could not write it";
constexpr off_t kMaxDumpBytes = 8 << 20;
constexpr size_t kChildStackBytes = 256 << 10;

struct StackReader {
  const pid_t pid = getpid();
  // Held for a whole read.
  absl::Mutex mutex;
  std::optional<PythonStackSource> source ABSL_GUARDED_BY(mutex);
  void (*handler)(int) ABSL_GUARDED_BY(mutex) = nullptr;
  ino_t inode ABSL_GUARDED_BY(mutex) = 0;

  // These are shared with the thread that takes the GIL, which may have to wait
  // for it through many reads.
  absl::Mutex gil_mutex;
  bool no_taker ABSL_GUARDED_BY(gil_mutex) = true;
  bool has_gil ABSL_GUARDED_BY(gil_mutex) = false;
  bool between_reads ABSL_GUARDED_BY(gil_mutex) = true;
};

// A forked child gets a new reader, because the old one's locks may be held.
StackReader& ReaderOfThisProcess() {
  static std::atomic<StackReader*> current = new StackReader;
  StackReader* reader = current;
  if (reader->pid != getpid()) {
    auto fresh = std::make_unique<StackReader>();
    if (current.compare_exchange_strong(reader, fresh.get()))
      reader = fresh.release();
  }
  return *reader;
}

void HoldGilDuringRead(StackReader& reader, int (*take)(),
                       void (*release)(int)) {
  const int state = take();
  absl::MutexLock lock(&reader.gil_mutex);
  reader.has_gil = true;
  reader.gil_mutex.Await(absl::Condition(&reader.between_reads));
  reader.has_gil = false;
  release(state);
  reader.no_taker = true;
}

// Returns whether it has got the GIL.
bool BeginRead(StackReader& reader, const PythonStackSource& source) {
  absl::MutexLock lock(&reader.gil_mutex);
  reader.between_reads = false;
  if (reader.no_taker) {
    try {
      std::thread(HoldGilDuringRead, std::ref(reader), source.take_gil,
                  source.release_gil)
          .detach();
      reader.no_taker = false;
    } catch (const std::system_error&) {
      return false;
    }
  }
  return reader.gil_mutex.AwaitWithTimeout(absl::Condition(&reader.has_gil),
                                           kGilPatience);
}

// Returns whether the handler has run to its end.
bool RunInChild(void (*handler)(int), int signal, bool shares_memory) {
  struct Task {
    void (*handler)(int);
    int signal;
  } task = {handler, signal};
  const auto child_main = [](void* argument) {
    sigset_t fatal;
    sigemptyset(&fatal);
    for (const int each : {SIGSEGV, SIGBUS, SIGALRM}) {
      std::signal(each, [](int) { _exit(1); });
      sigaddset(&fatal, each);
    }
    sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
    alarm(1);
    const Task& own = *static_cast<const Task*>(argument);
    own.handler(own.signal);
    return 0;
  };
  // The child must not run the program's signal handlers. It sends no SIGCHLD.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::vector<char> stack(kChildStackBytes);
  const pid_t child =
      clone(child_main, stack.data() + stack.size(),
            (shares_memory ? CLONE_VM : 0) | CLONE_VFORK | CLONE_FILES, &task);
  int status = -1;
  while (child > 0 && waitpid(child, &status, __WCLONE) < 0 && errno == EINTR) {
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return status == 0;
}

// faulthandler writes characters beyond ASCII as \xe9, \u4e2d or \U0001f600.
std::string Unescape(absl::string_view text) {
  std::string plain;
  return absl::CUnescape(absl::StrReplaceAll(text, {{"\\x", "\\u00"}}), &plain)
             ? plain
             : std::string(text);
}

// The dump has the newest thread first:
//
//   Thread 0x00007f0c3e4a7740 (most recent call first):
//     File "/home/me/train.py", line 31 in load_batch
v1::ProcessStack ParseDump(absl::string_view dump,
                           const std::vector<std::string>& library_paths) {
  constexpr absl::string_view kBeforeLine = "\", line ";
  v1::ProcessStack stack;
  for (absl::string_view line : absl::StrSplit(dump, '\n')) {
    if (absl::EndsWith(line, "(most recent call first):")) stack.add_threads();
    if (!absl::ConsumePrefix(&line, "  File \"") || stack.threads().empty())
      continue;
    const size_t end = line.rfind(kBeforeLine);
    if (end == absl::string_view::npos) continue;
    const std::pair<absl::string_view, absl::string_view> rest = absl::StrSplit(
        line.substr(end + kBeforeLine.size()), absl::MaxSplits(" in ", 1));
    // Python 3.13 calls constructors through a frame that has no source.
    if (line.substr(0, end) == "__init__") continue;
    v1::ProcessStack::Frame& frame =
        *stack.mutable_threads()->rbegin()->add_frames();
    frame.set_file(Unescape(line.substr(0, end)));
    if (int number = 0; absl::SimpleAtoi(rest.first, &number))
      frame.set_line(number);
    frame.set_function(Unescape(rest.second));
    frame.set_library(
        std::ranges::any_of(library_paths, [&](const std::string& path) {
          return absl::StrContains(frame.file(), path);
        }));
  }
  std::reverse(stack.mutable_threads()->pointer_begin(),
               stack.mutable_threads()->pointer_end());
  return CleanStack(stack);
}

v1::ProcessStack MissingStack(const char* because) {
  v1::ProcessStack stack;
  stack.set_missing_because(because);
  return stack;
}

v1::ProcessStack ReadOnce(StackReader& reader)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(reader.mutex) {
  const PythonStackSource& source = *reader.source;
  // The descriptor's number may now belong to one of the program's own files.
  struct stat file = {};
  if (fstat(source.fd, &file) != 0 || file.st_ino != reader.inode ||
      file.st_nlink != 0 || ftruncate(source.fd, 0) != 0 ||
      lseek(source.fd, 0, SEEK_SET) != 0)
    return MissingStack("the program has closed Muster's file for stacks");

  // Without the GIL, frames can change while they are read, and the child can
  // crash. faulthandler would then believe for ever that it is still writing,
  // and write nothing more. So that child gets a copy of the memory.
  const bool has_gil = BeginRead(reader, source);
  const bool complete = RunInChild(reader.handler, source.signal, has_gil);
  {
    absl::MutexLock gil_lock(&reader.gil_mutex);
    reader.between_reads = true;
  }
  std::string dump(
      std::clamp<off_t>(lseek(source.fd, 0, SEEK_CUR), 0, kMaxDumpBytes), '\0');
  const bool was_read =
      pread(source.fd, dump.data(), dump.size(), 0) == std::ssize(dump);
  v1::ProcessStack stack = ParseDump(dump, source.library_paths);
  return complete && was_read && !stack.threads().empty()
             ? stack
             : MissingStack(kReadFailed);
}

}  // namespace

absl::Status EnablePythonStacks(PythonStackSource source) {
  struct stat file = {};
  struct sigaction action = {};
  if (fstat(source.fd, &file) != 0 ||
      sigaction(source.signal, nullptr, &action) != 0 ||
      action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
      source.take_gil == nullptr || source.release_gil == nullptr)
    return Invalid(
        "reading stacks needs an open file, a signal with a handler, and both "
        "functions for the GIL");
  std::signal(source.signal, SIG_DFL);
  StackReader& reader = ReaderOfThisProcess();
  absl::MutexLock lock(&reader.mutex);
  reader.handler = action.sa_handler;
  reader.inode = file.st_ino;
  reader.source = std::move(source);
  return absl::OkStatus();
}

void DisablePythonStacks() {
  StackReader& reader = ReaderOfThisProcess();
  absl::MutexLock lock(&reader.mutex);
  reader.source.reset();
  absl::MutexLock gil_lock(&reader.gil_mutex);
  reader.gil_mutex.Await(absl::Condition(&reader.no_taker));
}

v1::ProcessStack ReadPythonStacks() {
  StackReader& reader = ReaderOfThisProcess();
  absl::MutexLock lock(&reader.mutex);
  if (!reader.source.has_value()) return {};
  // Python writes nothing while a new thread has not yet run, and a copy of the
  // memory can catch a thread in the middle of changing a frame.
  const absl::Time deadline = absl::Now() + kRetryTime;
  v1::ProcessStack stack = ReadOnce(reader);
  while (stack.missing_because() == kReadFailed && absl::Now() < deadline) {
    absl::SleepFor(kRetryPause);
    stack = ReadOnce(reader);
  }
  return stack;
}

}  // namespace muster
