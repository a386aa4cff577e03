#ifndef MUSTER_CORE_SHM_RING_H_
#define MUSTER_CORE_SHM_RING_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/records.h"

namespace muster {

// A pipe of bytes in shared memory, from one process to another. It carries
// records of any length, so its size limits only what is in transit. Each end
// keeps its own position in private and distrusts the other's.
struct Ring {
  static constexpr uint64_t kBytes = 64 << 10;

  alignas(64) std::atomic<uint64_t> written;
  alignas(64) std::atomic<uint64_t> read;
  // The writer has more than fits, and wants to hear when there is room.
  std::atomic<uint32_t> stalled;
  alignas(64) char bytes[kBytes];
};

// Not thread-safe.
class RingWriter {
 public:
  explicit RingWriter(Ring& ring) : ring_(ring) {}

  // Queues a record for Flush(). The caller bounds the queue.
  void Add(uint32_t type, absl::string_view body) { backlog_.Add(type, body); }
  // Moves into the ring what fits, and returns whether that was anything.
  bool Flush();
  bool has_backlog() const { return !backlog_.empty(); }

 private:
  uint64_t Room() const;

  Ring& ring_;
  RecordBuffer backlog_;
  uint64_t written_ = 0;
  uint64_t read_ = 0;
};

// Not thread-safe.
class RingReader {
 public:
  explicit RingReader(Ring& ring) : ring_(ring) {}

  // Copies what is in the ring to private memory, and returns whether that was
  // anything. Fails if the writer's position is impossible.
  absl::StatusOr<bool> Fill();
  // Whether the writer must be told that Fill() has made room.
  bool TakeStalled() {
    return ring_.stalled != 0 && ring_.stalled.exchange(0) != 0;
  }
  // The next record that Fill() has brought in whole. See RecordBuffer::Next.
  absl::StatusOr<std::optional<Record>> Next(size_t limit) {
    return pending_.Next(limit);
  }

 private:
  Ring& ring_;
  RecordBuffer pending_;
  uint64_t read_ = 0;
};

}  // namespace muster

#endif  // MUSTER_CORE_SHM_RING_H_
