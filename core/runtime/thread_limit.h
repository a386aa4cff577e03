#ifndef MUSTER_CORE_RUNTIME_THREAD_LIMIT_H_
#define MUSTER_CORE_RUNTIME_THREAD_LIMIT_H_

#include "absl/status/status.h"

// Helpers that report a clear error when the system allows no more threads.
namespace muster {

// Returns a RESOURCE_EXHAUSTED error that names the limits that apply to this
// process.
absl::Status ThreadLimitError();

// Checks that `count` more threads can run at once, by starting them. A server
// calls this before it starts gRPC, which hangs or aborts if it cannot start a
// thread.
absl::Status CheckRoomForThreads(int count);

// Installs a terminate handler. If a thread cannot be started and nothing
// catches the exception, the handler logs ThreadLimitError() and exits with
// status 1. Call this only from main().
void ExitIfThreadsRunOut();

}  // namespace muster

#endif  // MUSTER_CORE_RUNTIME_THREAD_LIMIT_H_
