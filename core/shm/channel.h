#ifndef MUSTER_CORE_SHM_CHANNEL_H_
#define MUSTER_CORE_SHM_CHANNEL_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "core/ops/operand.h"
#include "core/shm/ring.h"

namespace muster {

// Covers this layout, the records, the descriptor and the socket's packets.
inline constexpr uint32_t kChannelVersion = 6;

inline constexpr size_t kMaxWorksInFlight = 65536;
inline constexpr size_t kMaxRecordBytes = size_t{16} << 20;
// How many of a rank's buffers a worker maps at a time for one group.
inline constexpr size_t kMaxMappedBuffers = 4096;

// The memory that one rank of one group shares with its worker. The rank makes
// it, zeroed, and passes it over the worker's socket. Pages that are never used
// cost nothing.
//
// While both sides poll, a collective needs no system call. A side that stops
// polling says so here, and the other then wakes it: the worker by a doorbell
// on the socket; a thread in Wait() by the futex on `events`; and the SDK's own
// thread, which acts when nobody is in Wait(), by a doorbell.
struct Channel {
  // Room for any call of up to kSliceBytes, with the padding of its tensors.
  static constexpr int64_t kArenaBytes = 4 * kSliceBytes;
  // After it, for small sends. They can wait for long, and so are kept apart.
  static constexpr int64_t kSendArenaBytes = int64_t{1} << 20;
  // After the kernels' window, for the chunks of transfers.
  static constexpr int64_t kSlotBytes = int64_t{2} << 20;

  // Whether the worker is polling `to_worker`, or has been rung.
  alignas(64) std::atomic<uint32_t> worker_awake;
  // The group's current timeout.
  std::atomic<int64_t> timeout_ns;

  // The worker counts up whenever the rank has something to do.
  alignas(64) std::atomic<uint32_t> events;
  // Threads in Wait(), and those of them that sleep on `events`.
  alignas(64) std::atomic<uint32_t> waiters;
  std::atomic<uint32_t> sleepers;
  // Whether the SDK's thread wants a doorbell.
  std::atomic<uint32_t> bell_armed;

  // How many CopyOrders the rank has carried out, and whether a kernel sleeps
  // on that.
  alignas(64) std::atomic<uint32_t> copies_done;
  std::atomic<uint32_t> kernel_asleep;
  // The same count for transfers. The rank rings the worker for these.
  std::atomic<uint32_t> chunks_done;

  Ring to_worker;
  Ring to_rank;

  // The rank copies a call of up to one slice here as it submits it, and the
  // outputs back at its end. Larger calls pass through the window.
  alignas(4096) std::byte arena[kArenaBytes + kSendArenaBytes];
  std::byte window[Stager::kWindowBytes + kSlotBytes];
};

enum RecordType : uint32_t {
  // To the worker: a descriptor.
  kSubmitRecord = 1,
  // To the rank: a CopyOrder.
  kCopyRecord = 2,
  // To the rank: a Success.
  kSuccessRecord = 3,
  // To the rank, last of all: a v1::Fault. The worker has let go of all memory,
  // and every work that has not succeeded has failed.
  kEndRecord = 4,
  // To the rank: a work's id and a tensor's type. The rank allocates that as
  // the work's next tensor.
  kOutputRecord = 5,
};

struct Success {
  uint64_t work_id;
  int64_t duration_ns;
  // kNone if there is none.
  int64_t source_rank;
};

}  // namespace muster

#endif  // MUSTER_CORE_SHM_CHANNEL_H_
