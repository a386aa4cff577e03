#include "muster/future.h"

#include <pthread.h>

#include "core/base/log.h"
#include "core/runtime/thread_cache.h"
#include "core/runtime/thread_limit.h"

namespace muster {
namespace {

ThreadCache& CallbackThreads() {
  constexpr int kMaxThreads = 256;
  static ThreadCache* threads = [] {
    // A forked child has none of the threads, and starts afresh.
    pthread_atfork(nullptr, nullptr,
                   [] { threads = new ThreadCache(kMaxThreads); });
    return new ThreadCache(kMaxThreads);
  }();
  return *threads;
}

}  // namespace

absl::Status RunCallback(std::function<void()> callback) {
  if (CallbackThreads().Run(std::move(callback))) return absl::OkStatus();
  absl::Status error = absl::ResourceExhaustedError(absl::StrCat(
      "a callback was not called: ", ThreadLimitError().message()));
  Log(LogLevel::kError, error.message());
  return error;
}

absl::StatusOr<std::unique_ptr<CallbackReservation>>
CallbackReservation::Make() {
  if (!CallbackThreads().Reserve())
    return absl::ResourceExhaustedError(absl::StrCat(
        "the callback was not added: ", ThreadLimitError().message()));
  return std::unique_ptr<CallbackReservation>(new CallbackReservation);
}

CallbackReservation::~CallbackReservation() { CallbackThreads().Unreserve(); }

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
void CallbackReservation::Run(std::function<void()> callback) const {
  RunCallback(std::move(callback)).IgnoreError();
}

}  // namespace muster
