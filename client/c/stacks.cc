// Python's stacks.

#include "absl/strings/str_split.h"
#include "client/c/boundary.h"
#include "client/cpp/common/python_stacks.h"
#include "muster/muster.h"

muster_error* muster_python_stacks_enable(int64_t signal, int64_t fd,
                                          int (*take_gil)(),
                                          void (*release_gil)(int),
                                          const char* library_paths) {
  return muster::Attempt([&] {
    return muster::EnablePythonStacks(
        {static_cast<int>(signal), static_cast<int>(fd), take_gil, release_gil,
         absl::StrSplit(muster::Text(library_paths), '\n', absl::SkipEmpty())});
  });
}

void muster_python_stacks_disable() { muster::DisablePythonStacks(); }
