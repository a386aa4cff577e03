#include "core/runtime/bulk_copy.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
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

void StreamCopy(void* to, const void* from, int64_t bytes) {
  auto* target = static_cast<std::byte*>(to);
  const auto* source = static_cast<const std::byte*>(from);
  int64_t done = 0;
#ifdef __SSE2__
  if (source + bytes <= target || target + bytes <= source) {
    // Only whole cache lines are streamed.
    done = std::min<int64_t>(
        bytes, -reinterpret_cast<uintptr_t>(to) % kCacheLineBytes);
    BulkCopy(target, source, done);
    for (; done + kCacheLineBytes <= bytes; done += kCacheLineBytes) {
      __builtin_prefetch(source + done + kPrefetchBytes);
      const auto* in = reinterpret_cast<const __m128i*>(source + done);
      auto* out = reinterpret_cast<__m128i*>(target + done);
#pragma GCC unroll 4
      for (size_t i = 0; i < kCacheLineBytes / sizeof(*in); ++i)
        _mm_stream_si128(out + i, _mm_loadu_si128(in + i));
    }
    // Locks and atomics do not order streaming stores, so a fence is needed.
    _mm_sfence();
  }
#endif
  BulkCopy(target + done, source + done, bytes - done);
}

}  // namespace muster
