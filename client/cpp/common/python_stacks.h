#ifndef MUSTER_CLIENT_CPP_COMMON_PYTHON_STACKS_H_
#define MUSTER_CLIENT_CPP_COMMON_PYTHON_STACKS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "muster/v1/stack.pb.h"

namespace muster {

// Reads the stacks of this process's Python threads, for `muster stacks` and
// `muster why`. Thread-safe.
//
// Python's faulthandler can write the stacks to a file without taking the GIL.
// It is meant to run as a signal handler. This code calls that handler
// directly, so no signal is sent and no system call of the program is
// interrupted.
//
// The handler is not safe while other threads change their frames. So another
// thread first takes the GIL. The handler runs in a child process, so that a
// crash ends only that child. The child shares this process's memory if the GIL
// came soon, and otherwise has a copy of it.
struct PythonStackSource {
  // faulthandler.register() has installed its handler for this signal, which
  // had its default action before. That action is restored.
  int signal;
  // The memfd that the handler writes to.
  int fd;
  // PyGILState_Ensure and PyGILState_Release.
  int (*take_gil)();
  void (*release_gil)(int);
  // A file whose path contains one of these belongs to a library.
  std::vector<std::string> library_paths;
};

// A forked child must call this again. The caller must not hold the GIL.
absl::Status EnablePythonStacks(PythonStackSource source);
// Call this before the interpreter shuts down, without holding the GIL.
void DisablePythonStacks();

// Returns an empty stack if this is not enabled. Takes at most about 0.4 s.
v1::ProcessStack ReadPythonStacks();

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COMMON_PYTHON_STACKS_H_
