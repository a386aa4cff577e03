#ifndef MUSTER_SERVER_COORDINATOR_SERVICES_WORKER_MESSAGES_H_
#define MUSTER_SERVER_COORDINATOR_SERVICES_WORKER_MESSAGES_H_

#include <map>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "grpcpp/support/byte_buffer.h"
#include "muster/v1/workers.pb.h"

namespace muster {

// Serialises what goes to workers. An assignment is as long as its group and
// goes to all of its workers, so they share one copy of its bytes. That has no
// members' ids, which would be most of it: each worker gets those of its own
// members after it. Thread-safe.
class WorkerMessages {
 public:
  grpc::ByteBuffer Serialize(
      const std::shared_ptr<const v1::AttachResponse>& message,
      const std::string& incarnation);

 private:
  // The common part of an assignment, and the rest by incarnation.
  struct Parts {
    explicit Parts(v1::AttachResponse message);

    grpc::Slice table;
    absl::flat_hash_map<std::string, std::string> own;
  };

  absl::Mutex mutex_;
  std::map<std::weak_ptr<const v1::AttachResponse>, Parts, std::owner_less<>>
      parts_ ABSL_GUARDED_BY(mutex_);
  // Assignments that are gone are dropped each time that the count has doubled.
  size_t sweep_at_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_SERVICES_WORKER_MESSAGES_H_
