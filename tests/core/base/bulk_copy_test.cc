#include "core/runtime/bulk_copy.h"

#include <algorithm>
#include <random>
#include <string>

#include "gtest/gtest.h"

namespace muster {
namespace {

class BulkCopyTest : public testing::TestWithParam<CopyFunction> {};

TEST_P(BulkCopyTest, CopiesAnyRangeAndNothingElse) {
  std::mt19937_64 random(1);
  std::string source(3 * kPrefetchBytes, 0);
  std::generate(source.begin(), source.end(), std::ref(random));
  for (int64_t bytes = 0; bytes < 2 * kPrefetchBytes; ++bytes) {
    const size_t from = random() % kCacheLineBytes;
    const size_t to = random() % kCacheLineBytes;
    std::string target(source.size(), '-');
    const std::string expected =
        std::string(target).replace(to, bytes, source, from, bytes);
    GetParam()(&target[to], &source[from], bytes);
    ASSERT_TRUE(target == expected) << bytes;
  }
}

TEST_P(BulkCopyTest, RangesMayOverlap) {
  std::mt19937_64 random(2);
  constexpr int64_t kBytes = 2 * kPrefetchBytes;
  std::string before(3 * kBytes, 0);
  std::generate(before.begin(), before.end(), std::ref(random));
  for (const int64_t shift : {-3000, -64, -1, 0, 1, 64, 3000}) {
    std::string memory = before;
    GetParam()(&memory[kBytes + shift], &memory[kBytes], kBytes);
    EXPECT_TRUE(memory == std::string(before).replace(kBytes + shift, kBytes,
                                                      before, kBytes, kBytes))
        << shift;
  }
}

TEST_P(BulkCopyTest, TheTargetMayLieAnywhereInItsPage) {
  std::mt19937_64 random(3);
  constexpr int64_t kPage = 4096;
  constexpr int64_t kBytes = kPage + 5;
  std::string before(4 * kPage, 0);
  std::generate(before.begin(), before.end(), std::ref(random));
  for (int64_t to = 2 * kPage - 64; to <= 2 * kPage + 64; ++to) {
    std::string memory = before;
    GetParam()(&memory[to], memory.data(), kBytes);
    ASSERT_TRUE(memory ==
                std::string(before).replace(to, kBytes, before, 0, kBytes))
        << to;
  }
}

constexpr const char* kWays[] = {"Bulk", "Cached", "Stream"};
INSTANTIATE_TEST_SUITE_P(Ways, BulkCopyTest,
                         testing::Values(BulkCopy, CachedCopy, StreamCopy),
                         [](const auto& info) { return kWays[info.index]; });

}  // namespace
}  // namespace muster
