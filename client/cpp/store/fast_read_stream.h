#ifndef MUSTER_CLIENT_CPP_STORE_FAST_READ_STREAM_H_
#define MUSTER_CLIENT_CPP_STORE_FAST_READ_STREAM_H_

#include <memory>

#include "absl/synchronization/mutex.h"
#include "client/cpp/common/coordinator_client.h"
#include "client/cpp/common/fork_guard.h"
#include "muster/v1/store.pb.h"

namespace muster {

// Keeps a Store.Peek stream open for quick reads. It waits half a second at
// most, does not retry, and leaves every error to the call that follows it.
// Thread-safe.
class FastReadStream {
 public:
  explicit FastReadStream(std::shared_ptr<CoordinatorClient> client);
  ~FastReadStream();

  // Has no values if another thread is asking, or if no answer comes in time.
  v1::PeekResponse Ask(const v1::PeekRequest& request,
                       Cancellation& cancellation);

 private:
  class Stream;

  bool Open(Cancellation& cancellation) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ForkGuard fork_guard_;
  const std::shared_ptr<CoordinatorClient> client_;
  absl::Mutex mutex_;
  std::unique_ptr<Stream> stream_ ABSL_GUARDED_BY(mutex_);
  absl::Time rests_until_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_STORE_FAST_READ_STREAM_H_
