#ifndef MUSTER_CORE_RUNTIME_THREAD_LIMIT_H_
#define MUSTER_CORE_RUNTIME_THREAD_LIMIT_H_

#include "absl/status/status.h"

// What to do when the system allows no more threads.
namespace muster {

// RESOURCE_EXHAUSTED, with the limits that apply to this process.
absl::Status ThreadLimitError();

// Tries whether `count` more threads can run at once. A server calls this
// before it starts gRPC, which hangs or aborts if it cannot start a thread.
absl::Status CheckRoomForThreads(int count);

// From now on, a thread that cannot be started and has no caller to handle that
// makes the process log ThreadLimitError() and exit with 1. For main() only.
void ExitIfThreadsRunOut();

}  // namespace muster

#endif  // MUSTER_CORE_RUNTIME_THREAD_LIMIT_H_
