#include "core/work/future.h"

#include <pthread.h>

#include "core/base/log.h"
#include "core/base/thread_cache.h"
#include "core/base/thread_limit.h"

namespace muster {

absl::Status RunCallback(std::function<void()> callback) {
  constexpr int kMaxThreads = 256;
  static ThreadCache* threads = [] {
    // A forked child has none of the threads, and starts afresh.
    pthread_atfork(nullptr, nullptr,
                   [] { threads = new ThreadCache(kMaxThreads); });
    return new ThreadCache(kMaxThreads);
  }();
  if (threads->Run(std::move(callback))) return absl::OkStatus();
  absl::Status error = absl::ResourceExhaustedError(absl::StrCat(
      "a callback was not called: ", ThreadLimitError().message()));
  Log(LogLevel::kError, error.message());
  return error;
}

}  // namespace muster
