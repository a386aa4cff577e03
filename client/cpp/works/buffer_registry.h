#ifndef MUSTER_CLIENT_CPP_WORKS_BUFFER_REGISTRY_H_
#define MUSTER_CLIENT_CPP_WORKS_BUFFER_REGISTRY_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "client/cpp/common/fork_guard.h"
#include "core/tensor/shared_buffer.h"

namespace muster {

// Tracks the shared buffers that a worker has mapped for one group. A buffer is
// sent to the worker when it is first used, and the worker is told to unmap it
// when it is freed. Thread-safe.
class BufferRegistry : public std::enable_shared_from_this<BufferRegistry> {
 public:
  // `socket` must stay open until Close().
  explicit BufferRegistry(const Fd& socket) : socket_(&socket) {}

  // Returns the id by which the worker knows `buffer`, and sends the buffer
  // first if necessary. Returns std::nullopt if the worker has mapped too many
  // buffers or the socket is full. The tensor is then staged like any other.
  std::optional<uint64_t> Lend(SharedBuffer& buffer);

  // Retries the unmap requests that could not be sent because the socket was
  // full.
  void Flush();
  void Close();

 private:
  void Revoke(uint64_t id);

  const ForkGuard fork_guard_;

  absl::Mutex mutex_;
  const Fd* socket_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<uint64_t> lent_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint64_t> revoked_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_WORKS_BUFFER_REGISTRY_H_
