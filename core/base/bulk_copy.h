#ifndef MUSTER_CORE_BASE_BULK_COPY_H_
#define MUSTER_CORE_BASE_BULK_COPY_H_

#include <cstdint>

namespace muster {

// How far ahead a pass over a large tensor asks for memory. The processor's own
// prefetching stops at the end of each page, and shared memory has small ones.
inline constexpr int64_t kPrefetchBytes = 2048;
inline constexpr int64_t kCacheLineBytes = 64;

// As memmove, but faster for memory that is not in this core's cache.
void BulkCopy(void* to, const void* from, int64_t bytes);

}  // namespace muster

#endif  // MUSTER_CORE_BASE_BULK_COPY_H_
