#ifndef MUSTER_CORE_TENSOR_SHARED_BUFFER_H_
#define MUSTER_CORE_TENSOR_SHARED_BUFFER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/tensor/shared_memory.h"
#include "muster/tensor.h"

namespace muster {

// The memory behind a tensor from AllocateShared(). Thread-safe.
class SharedBuffer {
 public:
  // Returns the buffer that contains `tensor`. Returns null if there is none,
  // or if the tensor is empty, not contiguous or not aligned.
  static std::shared_ptr<SharedBuffer> Holding(const Tensor& tensor);
  ~SharedBuffer();

  std::byte* data() const { return memory_->data(); }

  // An id for the memfd that is unique in this process. Remap() changes it.
  uint64_t id() const;
  // Shares the buffer with `borrower`. Calls `lend` with the id and the memfd,
  // and returns the id if `lend` succeeds. When the buffer is later destroyed
  // or remapped, `revoke` is called with that id, unless `borrower` no longer
  // exists.
  std::optional<uint64_t> Lend(
      const std::function<bool(uint64_t, const Fd&)>& lend,
      std::weak_ptr<void> borrower, std::function<void(uint64_t)> revoke);

  // See SharedMemory::Remap. The buffer can then no longer be lent.
  absl::Status Remap();

 private:
  friend absl::StatusOr<Tensor> AllocateShared(DType, Shape);
  struct Registration {
    std::weak_ptr<void> borrower;
    std::function<void(uint64_t)> revoke;
  };

  explicit SharedBuffer(std::unique_ptr<SharedMemory> memory);
  static void Revoke(uint64_t id,
                     const std::vector<Registration>& registrations);

  const std::unique_ptr<SharedMemory> memory_;

  mutable absl::Mutex mutex_;
  uint64_t id_ ABSL_GUARDED_BY(mutex_);
  std::vector<Registration> registrations_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

#endif  // MUSTER_CORE_TENSOR_SHARED_BUFFER_H_
