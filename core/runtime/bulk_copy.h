#ifndef MUSTER_CORE_RUNTIME_BULK_COPY_H_
#define MUSTER_CORE_RUNTIME_BULK_COPY_H_

#include <cstdint>
#include <cstring>

namespace muster {

// How far ahead a loop over a large tensor prefetches. The processor's own
// prefetching stops at the end of each page, and shared memory has small pages.
inline constexpr int64_t kPrefetchBytes = 2048;
inline constexpr int64_t kCacheLineBytes = 64;
// A loop over this many bytes evicts its first bytes from the cache before it
// ends. The cache size that a processor reports is not a useful guide, because
// it is the sum over all cores.
inline constexpr int64_t kUncachedBytes = int64_t{32} << 20;
// On AMD's Zen 3, the copy instruction that memmove and Linux use is twenty
// times slower if the target's offset in its page is greater than the source's,
// but by less than this many bytes. That is common, because malloc starts every
// large block 16 bytes into a page.
inline constexpr uintptr_t kMinFastPageOffset = 32;

// The copy functions below all behave like memmove, and differ only in speed.
using CopyFunction = void (*)(void* to, const void* from, int64_t bytes);

// Use this if the memory is not in this core's cache and the target will be
// read soon. It prefetches both the source and the target.
void BulkCopy(void* to, const void* from, int64_t bytes);

// Use this if the memory is likely to be in this core's cache.
inline void CachedCopy(void* to, const void* from, int64_t bytes) {
  const uintptr_t lead =
      (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from)) %
      4096;
  if (bytes > kPrefetchBytes && lead > 0 && lead < kMinFastPageOffset)
    return BulkCopy(to, from, bytes);
  std::memmove(to, from, bytes);
}

// Use this if the whole operation touches at least kUncachedBytes. Its writes
// bypass the cache, so the processor does not have to read the target first.
void StreamCopy(void* to, const void* from, int64_t bytes);

}  // namespace muster

#endif  // MUSTER_CORE_RUNTIME_BULK_COPY_H_
