#ifndef MUSTER_CORE_RUNTIME_BULK_COPY_H_
#define MUSTER_CORE_RUNTIME_BULK_COPY_H_

#include <cstdint>
#include <cstring>

namespace muster {

// How far ahead a pass over a large tensor asks for memory. The processor's own
// prefetching stops at the end of each page, and shared memory has small ones.
inline constexpr int64_t kPrefetchBytes = 2048;
inline constexpr int64_t kCacheLineBytes = 64;
// A pass over so much pushes its own start out of the cache. The size that a
// processor reports is no guide: that is the sum over all its cores.
inline constexpr int64_t kUncachedBytes = int64_t{32} << 20;
// On AMD's Zen 3, the instruction that memmove and Linux copy with is twenty
// times as slow if the target lies further into its page than the source, but
// by less than this. malloc puts every large block 16 bytes into a page.
inline constexpr uintptr_t kLeastFastLead = 32;

// These all do what memmove does, and differ in speed alone.
using CopyFunction = void (*)(void* to, const void* from, int64_t bytes);

// For memory that is not in this core's cache, and a target that is read soon.
// It prefetches both.
void BulkCopy(void* to, const void* from, int64_t bytes);

// For memory that may well be in this core's cache.
inline void CachedCopy(void* to, const void* from, int64_t bytes) {
  const uintptr_t lead =
      (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from)) %
      4096;
  if (bytes > kPrefetchBytes && lead > 0 && lead < kLeastFastLead)
    return BulkCopy(to, from, bytes);
  std::memmove(to, from, bytes);
}

// For a pass of kUncachedBytes. It writes past the cache, and so need not read
// the target first.
void StreamCopy(void* to, const void* from, int64_t bytes);

}  // namespace muster

#endif  // MUSTER_CORE_RUNTIME_BULK_COPY_H_
