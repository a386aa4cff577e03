#ifndef MUSTER_SERVER_WORKER_RANKS_SHM_RANK_CHANNEL_H_
#define MUSTER_SERVER_WORKER_RANKS_SHM_RANK_CHANNEL_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/shm/channel.h"
#include "core/shm/descriptor.h"

#include <deque>
#include <functional>

#include "core/tensor/shared_memory.h"
#include "server/worker/ranks/rank_connection.h"

namespace muster {

// The worker's end of a rank's shared memory. It trusts nothing there: it
// copies a record out before it looks at it, and checks every offset. The
// Stager calls are for the running kernel's thread, and the rest for the event
// loop.
class RankChannel final : public Stager, public Courier {
 public:
  // `socket`, for doorbells, must outlive the channel.
  static absl::StatusOr<std::unique_ptr<RankChannel>> Open(const Fd& memory,
                                                           const Fd& socket);

  void SetAwake(bool awake) { shared_.worker_awake = awake ? 1 : 0; }
  void SetTimeout(absl::Duration timeout) {
    shared_.timeout_ns = absl::ToInt64Nanoseconds(timeout);
  }

  // Returns the buffer's size.
  absl::StatusOr<int64_t> MapBuffer(uint64_t id, const Fd& memory);
  // Returns the mapping, which works may still hold, or null.
  std::shared_ptr<SharedMemory> UnmapBuffer(uint64_t id);

  bool HasBuffersOf(const Descriptor& descriptor) const;

  // The next descriptor, if there is one. `progress` is set if any bytes came.
  absl::StatusOr<std::optional<absl::string_view>> NextDescriptor(
      bool& progress);
  // Checks a descriptor as that of `rank` of `size`, and finds its tensors.
  absl::StatusOr<std::unique_ptr<Submission>> Bind(Descriptor descriptor,
                                                   int rank, int size);

  void Send(RecordType type, absl::string_view body);
  // Sends what did not fit before. False while some still does not.
  bool Flush();

  std::byte* window() override { return shared_.window; }
  void Announce(const Operand& output) override;
  uint32_t Order(absl::Span<const CopyOrder> orders) override;
  bool Await(uint32_t ticket, const std::atomic<bool>& cancelled) override;
  std::byte* slot(uint32_t lane, bool into_worker) override;
  void Carry(const Operand& tensor, int64_t first, int64_t elements,
             uint32_t lane, bool into_worker,
             std::function<void()> done) override;
  // Calls back for one copy of Carry() that is done, and returns whether there
  // was one.
  bool TakeCarried();
  // The generation is over.
  void LetGo() {
    carrying_.clear();
    buffers_.clear();
  }

  bool is_awaited() const { return shared_.waiters != 0; }
  bool has_open_orders() const {
    return shared_.copies_done != ordered_ || !carrying_.empty();
  }

 private:
  RankChannel(std::unique_ptr<SharedMemory> memory, const Fd& socket);
  void FlushAndWake() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WakeRank();

  const std::unique_ptr<SharedMemory> memory_;
  Channel& shared_;
  const Fd& socket_;
  RingReader reader_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<SharedMemory>> buffers_;
  std::deque<std::function<void()>> carrying_;
  uint32_t carried_ = 0;
  std::atomic<uint32_t> ordered_ = 0;
  std::atomic<bool> has_backlog_ = false;

  absl::Mutex mutex_;
  RingWriter writer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_SHM_RANK_CHANNEL_H_
