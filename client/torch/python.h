#ifndef MUSTER_CLIENT_TORCH_PYTHON_H_
#define MUSTER_CLIENT_TORCH_PYTHON_H_

#include <cstdint>
#include <string>
#include <vector>

// What the adapter needs from the Python interpreter that has loaded it. The
// adapter does not link against Python, so one build serves every version.

namespace muster::adapter {

struct CallSite {
  // Lives as long as the process.
  const char* file = nullptr;
  int64_t line = 0;
};

// A file belongs to a library if its path contains one of these texts.
// `frameworks` are PyTorch and Muster, and `installed` all other libraries.
void SetLibraryPaths(std::vector<std::string> frameworks,
                     std::vector<std::string> installed);

// The innermost line of this thread that is in no library. If the whole program
// is installed as a library, the innermost line outside PyTorch and Muster.
CallSite FindCallSite();

// On the main thread, runs pending signal handlers and throws what they raise.
void CheckSignals();

// On a Python thread, throws a DistBackendError with the attribute `at_fault`.
// On any other thread it returns.
void RaiseInPython(const std::string& message,
                   const std::vector<int64_t>& at_fault);

// Describes the exception for which this thread is in an `except` or `finally`
// block. Empty if there is none.
std::string DescribeActiveException();

// Python is about to shut down, so the three functions above must do nothing.
void StopCallingPython();

// Releases the GIL while it exists, if this thread holds it.
class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  int gil_state_ = 0;
  void* thread_state_ = nullptr;
};

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_PYTHON_H_
