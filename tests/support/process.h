#ifndef MUSTER_TESTS_SUPPORT_PROCESS_H_
#define MUSTER_TESTS_SUPPORT_PROCESS_H_

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "tests/support/temp_folder.h"

namespace muster {

using Arguments = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

// Polls until `condition` holds. Returns false after 30 seconds.
[[nodiscard]] bool Eventually(const std::function<bool()>& condition);

// How many entries a folder of /proc/PID has, such as "fd" or "task".
int CountInProc(pid_t pid, const std::string& folder);
// Returns a field of /proc/PID/status that counts KiB, such as "VmRSS". Returns
// 0 under a sanitizer, whose own memory use would hide that of the process.
int64_t KibibytesOf(pid_t pid, const std::string& field);
// Sends SIGSTOP and waits until all its threads have stopped.
void Freeze(pid_t pid);

// A child process. The destructor kills it.
class Process {
 public:
  explicit Process(const Arguments& command, const Variables& variables = {},
                   const std::string& input = "");
  ~Process();

  pid_t pid() const { return pid_; }
  // Returns the exit code, or 128 plus the signal that ended it.
  int Wait();
  int Stop(int signal);

  std::string out() const { return ReadFile(folder_ / "out"); }
  std::string err() const { return ReadFile(folder_ / "err"); }
  // Waits until standard output matches `pattern`, and returns the first
  // capture group.
  std::string AwaitOutput(const std::string& pattern) const;

 private:
  TempFolder folder_;
  pid_t pid_;
  std::optional<int> exit_code_;
};

struct Outcome {
  int code;
  std::string out;
  std::string err;
};

Outcome Execute(const Arguments& command, const Variables& variables = {},
                const std::string& input = "");

// Waits for a child, and returns as Process::Wait does.
int ExitCodeOf(pid_t child);

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_PROCESS_H_
