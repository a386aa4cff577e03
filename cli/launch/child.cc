#include "cli/launch/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {

std::string OwnPath() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

absl::StatusOr<pid_t> StartChild(const std::vector<std::string>& command,
                                 const Environment& variables,
                                 int orphan_signal, const Fd& input,
                                 const Fd& output) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& argument : command)
    arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);

  // If exec fails, the child writes errno to this pipe. A successful exec
  // closes the pipe.
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
  const Fd report(ends[0]);
  Fd reporter(ends[1]);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) return SystemError("cannot start a process");
  if (child == 0) {
    // Use a process group, not a session. Linux schedules each session as a
    // unit, so a waiting process could not yield the CPU to a process in
    // another session.
    setpgid(0, 0);
    // A background process group would be stopped if it read from the terminal.
    if (isatty(STDIN_FILENO) != 0)
      dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    std::signal(SIGTTOU, SIG_IGN);
    prctl(PR_SET_PDEATHSIG, orphan_signal);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    for (const auto& [name, value] : variables)
      setenv(name.c_str(), value.c_str(), /*replace=*/1);
    if (input.valid()) dup2(input.get(), STDIN_FILENO);
    if (output.valid()) dup2(output.get(), STDOUT_FILENO);
    if (getppid() == parent) execvp(arguments[0], arguments.data());
    const int error = errno;
    _exit(write(reporter.get(), &error, sizeof(error)) > 0 ? 127 : 126);
  }
  reporter.Close();
  int error = 0;
  if (read(report.get(), &error, sizeof(error)) <= 0) return child;
  waitpid(child, nullptr, 0);
  return absl::ErrnoToStatus(error, "cannot run " + Quoted(command[0]));
}

}  // namespace muster
