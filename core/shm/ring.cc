#include "core/shm/ring.h"

#include <algorithm>
#include <cstring>

#include "core/base/status.h"

namespace muster {

uint64_t RingWriter::Room() const {
  return Ring::kBytes - std::min(written_ - read_, Ring::kBytes);
}

bool RingWriter::Flush() {
  const absl::string_view bytes = backlog_.bytes();
  if (Room() < bytes.size()) read_ = ring_.read;
  if (Room() < bytes.size()) {
    // Set the flag before the last check for room, so that no wake-up is lost.
    ring_.stalled = 1;
    read_ = ring_.read;
  }
  const uint64_t count = std::min<uint64_t>(Room(), bytes.size());
  if (count == 0) return false;
  const uint64_t start = written_ % Ring::kBytes;
  const uint64_t before_wrap = std::min(count, Ring::kBytes - start);
  std::memcpy(ring_.bytes + start, bytes.data(), before_wrap);
  std::memcpy(ring_.bytes, bytes.data() + before_wrap, count - before_wrap);
  backlog_.Consume(count);
  written_ += count;
  ring_.written = written_;
  return true;
}

absl::StatusOr<bool> RingReader::Fill() {
  const uint64_t count = ring_.written - read_;
  if (count == 0) return false;
  if (count > Ring::kBytes)
    return Invalid("the ring's write position is out of range");
  const uint64_t start = read_ % Ring::kBytes;
  const uint64_t before_wrap = std::min(count, Ring::kBytes - start);
  pending_.AddBytes({ring_.bytes + start, before_wrap});
  pending_.AddBytes({ring_.bytes, count - before_wrap});
  read_ += count;
  ring_.read = read_;
  return true;
}

}  // namespace muster
