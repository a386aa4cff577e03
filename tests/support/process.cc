#include "tests/support/process.h"

#include <fcntl.h>
#include <regex.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gtest/gtest.h"

namespace muster {

bool Eventually(const std::function<bool()>& condition) {
  for (const absl::Time deadline = absl::Now() + absl::Seconds(30);
       !condition(); absl::SleepFor(absl::Milliseconds(5))) {
    if (absl::Now() > deadline) return false;
  }
  return true;
}

int CountInProc(pid_t pid, const std::string& folder) {
  const std::filesystem::directory_iterator entries(
      absl::StrCat("/proc/", pid, "/", folder));
  return static_cast<int>(std::distance(begin(entries), end(entries)));
}

int64_t KibibytesOf(pid_t pid, const std::string& field) {
#ifdef MUSTER_SANITIZED
  return 0;
#endif
  const std::string status = ReadFile(absl::StrCat("/proc/", pid, "/status"));
  return std::stoll(status.substr(status.find(field + ":") + field.size() + 1));
}

void Freeze(pid_t pid) {
  kill(pid, SIGSTOP);
  EXPECT_TRUE(Eventually([&] {
    for (const auto& task : std::filesystem::directory_iterator(
             absl::StrCat("/proc/", pid, "/task"))) {
      if (ReadFile(task.path() / "stat").find(") T ") == std::string::npos)
        return false;
    }
    return true;
  }));
}

int ExitCodeOf(pid_t child) {
  int status = 0;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

Process::Process(const Arguments& command, const Variables& variables,
                 const std::string& input) {
  WriteFile(folder_ / "in", input);
  // Prepare everything before the fork, because the test may have other
  // threads. Each process gets its own state folder, so that servers neither
  // share one nor use the user's real one.
  Arguments words = {"env", "XDG_STATE_HOME=" + folder_ / "state"};
  for (const auto& [name, value] : variables)
    words.push_back(absl::StrCat(name, "=", value));
  words.insert(words.end(), command.begin(), command.end());
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  const std::string paths[] = {folder_ / "in", folder_ / "out",
                               folder_ / "err"};
  pid_ = fork();
  if (pid_ != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (int fd = 0; fd < 3; ++fd)
    dup2(open(paths[fd].c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), fd);
  execv("/usr/bin/env", argv.data());
  _exit(127);
}

Process::~Process() {
  Stop(SIGKILL);
  // A sanitizer report fails the test, even if the test expects the process to
  // fail.
  const std::string log = err();
  EXPECT_TRUE(log.find("Sanitizer") == std::string::npos &&
              log.find("runtime error") == std::string::npos)
      << log;
}

int Process::Wait() {
  if (!exit_code_.has_value()) exit_code_ = ExitCodeOf(pid_);
  return *exit_code_;
}

int Process::Stop(int signal) {
  if (!exit_code_.has_value()) kill(pid_, signal);
  return Wait();
}

std::string Process::AwaitOutput(const std::string& pattern) const {
  regex_t expression;
  regcomp(&expression, pattern.c_str(), REG_EXTENDED);
  regmatch_t match[2] = {{-1, -1}, {-1, -1}};
  std::string text;
  EXPECT_TRUE(Eventually([&] {
    return regexec(&expression, (text = out()).c_str(), 2, match, 0) == 0;
  })) << pattern
      << " is not in: " << text << err();
  regfree(&expression);
  return match[1].rm_so < 0
             ? ""
             : text.substr(match[1].rm_so, match[1].rm_eo - match[1].rm_so);
}

Outcome Execute(const Arguments& command, const Variables& variables,
                const std::string& input) {
  Process process(command, variables, input);
  const int code = process.Wait();
  return {code, process.out(), process.err()};
}

}  // namespace muster
