#include "core/runtime/thread_limit.h"

#include <sys/resource.h>
#include <unistd.h>

#include <exception>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/synchronization/notification.h"
#include "core/base/log.h"
#include "core/base/process.h"

namespace muster {
namespace {

// Advice that names each limit which can keep a thread from starting.
std::string Remedy() {
  std::vector<std::string> limits;
  rlimit limit = {};
  if (getrlimit(RLIMIT_NPROC, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
    limits.push_back(
        absl::StrCat("the limit on this user's processes and threads (`ulimit "
                     "-u` is ",
                     limit.rlim_cur, ")"));
  if (const int64_t tasks = TaskLimit(); tasks != INT64_MAX)
    limits.push_back(absl::StrCat(
        "the cgroup's limit on tasks (pids.max, or systemd's TasksMax, is ",
        tasks, ")"));
  if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
    limits.push_back(absl::StrCat("the limit on address space (`ulimit -v` is ",
                                  limit.rlim_cur >> 10, ")"));
  if (limits.empty()) limits.emplace_back("the sysctl kernel.threads-max");
  return "raise " + absl::StrJoin(limits, " or ");
}

bool IsThreadFailure(const std::exception_ptr& exception) {
  try {
    if (exception != nullptr) std::rethrow_exception(exception);
  } catch (const std::system_error& error) {
    return error.code() == std::errc::resource_unavailable_try_again;
  } catch (...) {
    return false;
  }
  return false;
}

}  // namespace

absl::Status ThreadLimitError() {
  return absl::ResourceExhaustedError("cannot start a thread; " + Remedy());
}

absl::Status CheckRoomForThreads(int count) {
  absl::Notification done;
  std::vector<std::thread> threads;
  absl::Status status;
  try {
    while (std::ssize(threads) < count)
      threads.emplace_back([&done] { done.WaitForNotification(); });
  } catch (const std::system_error&) {
    status = absl::ResourceExhaustedError(
        absl::StrCat("this server needs ", count, " threads, but can start ",
                     threads.size(), "; ", Remedy()));
  }
  done.Notify();
  for (std::thread& thread : threads) thread.join();
  return status;
}

void ExitIfThreadsRunOut() {
  static const std::terminate_handler usual = std::get_terminate();
  std::set_terminate([] {
    const bool is_thread_failure = IsThreadFailure(std::current_exception());
    if (is_thread_failure) Log(LogLevel::kError, ThreadLimitError().message());
    FlushLog();
    if (is_thread_failure) _exit(1);
    usual();
  });
}

}  // namespace muster
