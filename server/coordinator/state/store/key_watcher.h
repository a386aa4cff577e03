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

// Tracks the position of one Watch stream in the store's history. The stream
// asks for a message only when it can send one, so no queue builds up for a
// slow reader.
class KeyWatcher {
 public:
  explicit KeyWatcher(v1::WatchRequest request)
      : request_(std::move(request)) {}

  const v1::WatchRequest& request() const { return request_; }

  // Returns the next message, or none if there is nothing to send.
  absl::StatusOr<std::optional<v1::WatchResponse>> Next(const KeySpace& keys);

 private:
  v1::WatchResponse ListExisting(const KeySpace::Job& job,
                                 const std::string& from);

  // `after_revision` advances as messages are sent.
  v1::WatchRequest request_;
  // While the keys that existed at the start are being sent, the next such key.
  std::optional<std::string> listing_;
  // How many calls of Next() found no change since the last message.
  int silences_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_STORE_KEY_WATCHER_H_
