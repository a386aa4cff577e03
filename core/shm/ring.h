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

// A one-way pipe of bytes between two processes, in shared memory. A record may
// be longer than the ring, whose size limits only the bytes in transit. Each
// end keeps a private copy of its own position, and validates the position of
// the other end.
struct Ring {
  static constexpr uint64_t kBytes = 64 << 10;

  alignas(64) std::atomic<uint64_t> written;
  alignas(64) std::atomic<uint64_t> read;
  // Set when the writer has more data than fits, and wants to be woken when
  // there is room.
  std::atomic<uint32_t> stalled;
  alignas(64) char bytes[kBytes];
};

// The writing end of a Ring. Not thread-safe.
class RingWriter {
 public:
  explicit RingWriter(Ring& ring) : ring_(ring) {}

  // Queues a record for Flush(). The caller bounds the queue.
  void Add(uint32_t type, absl::string_view body) { backlog_.Add(type, body); }
  // Moves as many queued bytes as fit into the ring, and returns whether it
  // moved any.
  bool Flush();
  bool has_backlog() const { return !backlog_.empty(); }

 private:
  uint64_t Room() const;

  Ring& ring_;
  RecordBuffer backlog_;
  uint64_t written_ = 0;
  uint64_t read_ = 0;
};

// The reading end of a Ring. Not thread-safe.
class RingReader {
 public:
  explicit RingReader(Ring& ring) : ring_(ring) {}

  // Copies the ring's contents to private memory, and returns whether there
  // were any. Fails if the writer's position is out of range.
  absl::StatusOr<bool> Fill();
  // Whether the writer must be told that Fill() has made room.
  bool TakeStalled() {
    return ring_.stalled != 0 && ring_.stalled.exchange(0) != 0;
  }
  // Returns the next record that Fill() has copied completely. See
  // RecordBuffer::Next().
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
