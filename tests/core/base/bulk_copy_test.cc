#include "core/base/bulk_copy.h"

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

INSTANTIATE_TEST_SUITE_P(Ways, BulkCopyTest,
                         testing::Values(BulkCopy, StreamCopy),
                         [](const auto& info) {
                           return info.param == BulkCopy ? "Bulk" : "Stream";
                         });

}  // namespace
}  // namespace muster
