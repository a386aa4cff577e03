#ifndef MUSTER_CLIENT_CPP_COMMON_CANCELLATION_H_
#define MUSTER_CLIENT_CPP_COMMON_CANCELLATION_H_

#include <functional>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace grpc {
class CompletionQueue;
}  // namespace grpc

namespace muster {

// Lets the caller cancel a blocking call. While the call waits, this class
// invokes the caller's function twenty times a second, on the calling thread. A
// call that ends before the first interval never invokes it. Not thread-safe.
class Cancellation {
 public:
  // Never cancels.
  Cancellation() = default;
  explicit Cancellation(std::function<bool()> cancelled);

  // Invokes the function if the interval has passed, and returns whether the
  // call is cancelled. Once it has returned true, it always does.
  bool Poll();
  // Returns CANCELLED if Poll() has returned true, and otherwise OK.
  absl::Status status() const;
  // How long the caller may block before it calls Poll() again.
  absl::Duration TimeToPoll() const;

  // Returns early if the call is cancelled.
  void SleepFor(absl::Duration time);

  enum class Event { kSucceeded, kFailed, kNone };
  // Waits for the next operation of `queue` to end. Returns kNone once
  // `deadline` has passed or the call is cancelled.
  Event Await(grpc::CompletionQueue& queue,
              absl::Time deadline = absl::InfiniteFuture());

 private:
  std::function<bool()> ask_;
  absl::Time next_poll_ = absl::InfiniteFuture();
  bool cancelled_ = false;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COMMON_CANCELLATION_H_
