#include "core/tensor/shared_buffer.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "core/base/status.h"

namespace muster {
namespace {

// Finds buffers by address, so that a tensor made from a raw pointer into a
// buffer is also recognized.
struct Registry {
  std::mutex mutex;
  std::map<const std::byte*, std::pair<int64_t, std::weak_ptr<SharedBuffer>>,
           std::greater<>>
      buffers;
};

Registry& TheRegistry() {
  static Registry* const registry = [] {
    // A forked child must not inherit a lock that is held by a thread which
    // does not exist in the child.
    constexpr auto kUnlock = [] { TheRegistry().mutex.unlock(); };
    pthread_atfork([] { TheRegistry().mutex.lock(); }, kUnlock, kUnlock);
    return new Registry;
  }();
  return *registry;
}

uint64_t NextId() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace

absl::StatusOr<Tensor> AllocateShared(DType dtype, Shape shape) {
  MUSTER_ASSIGN_OR_RETURN(const int64_t count, CountElements(dtype, shape));
  const int64_t size = std::max<int64_t>(count * SizeOf(dtype), 1);
  MUSTER_ASSIGN_OR_RETURN(
      auto memory, SharedMemory::Create(size, SharedMemory::Pages::kReserved));
  const std::shared_ptr<SharedBuffer> buffer(
      new SharedBuffer(std::move(memory)));
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().buffers[buffer->data()] = {size, buffer};
  return Tensor(buffer->data(), dtype, std::move(shape), {}, buffer);
}

SharedBuffer::SharedBuffer(std::unique_ptr<SharedMemory> memory)
    : memory_(std::move(memory)), id_(NextId()) {}

SharedBuffer::~SharedBuffer() {
  Revoke(id_, registrations_);
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().buffers.erase(data());
}

std::shared_ptr<SharedBuffer> SharedBuffer::Holding(const Tensor& tensor) {
  if (!tensor.contiguous() || tensor.count() == 0) return nullptr;
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto below = registry.buffers.lower_bound(tensor.data());
  if (below == registry.buffers.end()) return nullptr;
  const auto& [size, buffer] = below->second;
  const int64_t offset = tensor.data() - below->first;
  return offset + tensor.bytes() <= size &&
                 offset % AlignmentOf(tensor.dtype()) == 0
             ? buffer.lock()
             : nullptr;
}

uint64_t SharedBuffer::id() const {
  absl::MutexLock lock(&mutex_);
  return id_;
}

std::optional<uint64_t> SharedBuffer::Lend(
    const std::function<bool(uint64_t, const Fd&)>& lend,
    std::weak_ptr<void> borrower, std::function<void(uint64_t)> revoke) {
  absl::MutexLock lock(&mutex_);
  if (!memory_->fd().valid() || !lend(id_, memory_->fd())) return std::nullopt;
  std::erase_if(registrations_, [](const Registration& registration) {
    return registration.borrower.expired();
  });
  registrations_.push_back({std::move(borrower), std::move(revoke)});
  return id_;
}

absl::Status SharedBuffer::Remap() {
  absl::ReleasableMutexLock lock(&mutex_);
  if (!memory_->fd().valid()) return absl::OkStatus();
  MUSTER_RETURN_IF_ERROR(memory_->Remap());
  const uint64_t old_id = std::exchange(id_, NextId());
  const std::vector<Registration> registrations =
      std::exchange(registrations_, {});
  lock.Release();
  Revoke(old_id, registrations);
  return absl::OkStatus();
}

void SharedBuffer::Revoke(uint64_t id,
                          const std::vector<Registration>& registrations) {
  for (const Registration& registration : registrations) {
    if (const std::shared_ptr<void> alive = registration.borrower.lock())
      registration.revoke(id);
  }
}

}  // namespace muster
