#ifndef MUSTER_CORE_SHM_CALL_LOG_H_
#define MUSTER_CORE_SHM_CALL_LOG_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace muster {

// The time in a CallLog, in nanoseconds. All processes of a host share this
// clock.
inline int64_t CallLogClock() {
  return std::chrono::nanoseconds(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

// One call of a watched rank.
struct LoggedCall {
  // In the order of the MUSTER_WATCHED_* constants of muster.h.
  static constexpr std::array kOperators = {
      "new_group", "store",          "send",    "recv",      "allreduce",
      "allgather", "alltoall",       "barrier", "broadcast", "gather",
      "reduce",    "reduce_scatter", "scatter", "other"};
  enum Operator : uint8_t { kNewGroup, kStoreWait, kSend, kRecv };

  enum Hold : uint8_t { kNotHeld, kHeld, kHeldByMainThread };

  bool is_transfer() const { return op == kSend || op == kRecv; }
  bool is_collective() const { return op != kStoreWait && !is_transfer(); }

  // A group's collectives are numbered from 0, which is the call that made the
  // group. Its transfers are numbered separately.
  int64_t sequence_number;
  int64_t start;
  int64_t bytes;
  // The device's stream on which the call was queued, or 0 on the CPU.
  uint64_t stream;
  // For a transfer, how many earlier ones had the same TransferKey().
  int64_t position;
  int32_t tag;
  // For a transfer, the other rank. It is -1 for a receive from any rank, until
  // that receive has finished.
  int32_t peer;
  // For a collective. It is the same for all calls that match.
  uint32_t digest;
  // An index into CallLog::groups.
  uint32_t group;
  // The call site: an offset into CallLog::text, or 0, and a line.
  uint32_t file;
  int32_t line;
  uint8_t op;
  // The backend tells that the call has finished only to a thread that waits.
  uint8_t needs_wait;
  // A Hold: whether later calls on the same stream must wait for this one.
  uint8_t holds_stream;
  // The backend may tell only a second later that the call has finished.
  uint8_t ends_late;
  // Padded with zeros.
  char signature[100];
};

// The shared memory in which a watched rank records its calls. The rank never
// waits for the worker, and overwrites old calls whether or not they were read.
//
// The log holds the rank's whole state. So a worker can read it when the rank
// is stopped or dead, and a restarted worker can continue from it.
struct CallLog {
  static constexpr uint64_t kSlots = 32768;
  static constexpr uint32_t kMaxGroups = 4096;
  static constexpr uint32_t kTextBytes = 4 << 20;

  // Calls have increasing ids, and a call is in the slot `id % kSlots`. The
  // rank skips an id if its slot has a pending call.
  struct alignas(64) Slot {
    // 0 while the rank writes the slot.
    std::atomic<uint64_t> id;
    // 0 while the call is pending, and negative if it has failed.
    std::atomic<int64_t> end;
    // When a thread began to wait for the call, or 0.
    std::atomic<int64_t> awaited;
    LoggedCall call;
  };
  struct Group {
    // How many collectives the rank has called.
    std::atomic<int64_t> submitted;
    // The offset of a v1::WatchedGroup in `text`.
    uint32_t definition;
  };

  alignas(64) std::atomic<uint64_t> last_id;
  // Whether the main thread is waiting for a call, with no timeout of its own.
  std::atomic<uint32_t> blocked;
  std::atomic<uint32_t> group_count;

  // The rank's background thread updates this ten times a second.
  alignas(64) std::atomic<int64_t> heartbeat;
  // When the rank began to exit, or 0. The next two are then set: a
  // v1::WatchedStatus::Exit::Kind, and the error, padded with zeros.
  std::atomic<int64_t> exit_time;
  int32_t exit_kind;
  char exit_error[1024];

  // Only workers write this: the last id that one of them has reported.
  alignas(64) std::atomic<uint64_t> reported_id;

  Group groups[kMaxGroups];
  Slot slots[kSlots];
  // Strings, each after its length as a uint32_t. They are only ever appended.
  char text[kTextBytes];
};

static_assert(sizeof(CallLog::Slot) == 192);

}  // namespace muster

#endif  // MUSTER_CORE_SHM_CALL_LOG_H_
