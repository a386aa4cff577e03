#ifndef MUSTER_CLIENT_CPP_STORE_FAST_READ_STREAM_H_
#define MUSTER_CLIENT_CPP_STORE_FAST_READ_STREAM_H_

#include <memory>

#include "absl/synchronization/mutex.h"
#include "client/cpp/common/coordinator_client.h"
#include "client/cpp/common/fork_guard.h"
#include "muster/v1/store.pb.h"

namespace muster {

// Keeps a Store.Peek stream open for quick reads. A read waits at most half a
// second, is not retried and reports no errors. If it fails, the caller falls
// back to a regular call, which reports the error. Thread-safe.
class FastReadStream {
 public:
  explicit FastReadStream(std::shared_ptr<CoordinatorClient> client);
  ~FastReadStream();

  // The response has no values if another thread is using the stream, or if no
  // answer arrives in time.
  v1::PeekResponse Ask(const v1::PeekRequest& request,
                       Cancellation& cancellation);

 private:
  class Stream;

  bool Open(Cancellation& cancellation) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ForkGuard fork_guard_;
  const std::shared_ptr<CoordinatorClient> client_;
  absl::Mutex mutex_;
  std::unique_ptr<Stream> stream_ ABSL_GUARDED_BY(mutex_);
  absl::Time backoff_until_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_STORE_FAST_READ_STREAM_H_
