#include "core/base/bulk_copy.h"

#include <cstddef>
#include <cstring>

namespace muster {

void BulkCopy(void* to, const void* from, int64_t bytes) {
  if (to == from || bytes == 0) return;
  auto* target = static_cast<std::byte*>(to);
  const auto* source = static_cast<const std::byte*>(from);
  // Going forward would overwrite what is yet to be read.
  const bool overtakes = source < target && target < source + bytes;
  int64_t done = 0;
  for (; !overtakes && done + kPrefetchBytes < bytes; done += kCacheLineBytes) {
    __builtin_prefetch(source + done + kPrefetchBytes);
    __builtin_prefetch(target + done + kPrefetchBytes);
    std::byte line[kCacheLineBytes];
    std::memcpy(line, source + done, sizeof(line));
    std::memcpy(target + done, line, sizeof(line));
  }
  std::memmove(target + done, source + done, bytes - done);
}

}  // namespace muster
