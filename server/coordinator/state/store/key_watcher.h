#ifndef MUSTER_SERVER_COORDINATOR_STATE_STORE_KEY_WATCHER_H_
#define MUSTER_SERVER_COORDINATOR_STATE_STORE_KEY_WATCHER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "muster/v1/store.pb.h"
#include "server/coordinator/state/store/key_space.h"

namespace muster {

// One Watch stream's place in the store's history. The stream pulls a message
// whenever it can send one, so a slow reader makes no queue.
class KeyWatcher {
 public:
  explicit KeyWatcher(v1::WatchRequest request)
      : request_(std::move(request)) {}

  const v1::WatchRequest& request() const { return request_; }

  // The next message, or none if there is no news.
  absl::StatusOr<std::optional<v1::WatchResponse>> Next(const KeySpace& keys);

 private:
  v1::WatchResponse ListExisting(const KeySpace::Job& job,
                                 const std::string& from);

  // Its `after_revision` moves along.
  v1::WatchRequest request_;
  // The next key, while those that existed at the start are being sent.
  std::optional<std::string> listing_;
  // How often there was no news since the last message.
  int silences_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_STORE_KEY_WATCHER_H_
