#include "core/base/bulk_copy.h"

#include <algorithm>
#include <random>
#include <string>

#include "gtest/gtest.h"

namespace muster {
namespace {

TEST(BulkCopyTest, CopiesAnyRangeAndNothingElse) {
  std::mt19937_64 random(1);
  std::string source(3 * kPrefetchBytes, 0);
  std::generate(source.begin(), source.end(), std::ref(random));
  for (int64_t bytes = 0; bytes < 2 * kPrefetchBytes; ++bytes) {
    const size_t from = random() % kCacheLineBytes;
    const size_t to = random() % kCacheLineBytes;
    std::string target(source.size(), '-');
    const std::string expected =
        std::string(target).replace(to, bytes, source, from, bytes);
    BulkCopy(&target[to], &source[from], bytes);
    ASSERT_TRUE(target == expected) << bytes;
  }
}

}  // namespace
}  // namespace muster
