#include "core/work/future.h"

#include <pthread.h>

#include "core/base/log.h"
#include "core/base/thread_cache.h"

namespace muster {

void RunCallback(absl::AnyInvocable<void()> callback) {
  constexpr int kMaxThreads = 256;
  static ThreadCache* threads = [] {
    // A forked child has none of the threads, and starts afresh.
    pthread_atfork(nullptr, nullptr,
                   [] { threads = new ThreadCache(kMaxThreads); });
    return new ThreadCache(kMaxThreads);
  }();
  if (!threads->Run(std::move(callback)))
    Die(absl::ResourceExhaustedError(
        "no thread can be started for a callback"));
}

}  // namespace muster
