#ifndef MUSTER_SERVER_WORKER_GUESTS_H_
#define MUSTER_SERVER_WORKER_GUESTS_H_

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "server/worker/guest.h"

namespace muster {

// A worker's guests, by job and member id. Event loop only.
class Guests {
 public:
  Guests(EventLoop& loop, Door door) : loop_(loop), door_(std::move(door)) {}

  // The guest for a request, which must have a member id: a new one, unless
  // this is a retry.
  absl::StatusOr<Guest*> Join(const v1::JoinRequest& request);

  // Renews its lease.
  absl::StatusOr<Guest*> Find(const std::string& job,
                              const std::string& member_id);

  bool quiet() const;

 private:
  using Name = std::pair<std::string, std::string>;

  EventLoop& loop_;
  const Door door_;
  std::map<Name, Guest*> by_name_;
  // A guest can outlive its name, while a kernel still uses its tensors.
  std::map<uint64_t, std::unique_ptr<Guest>> all_;
  uint64_t next_id_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_GUESTS_H_
