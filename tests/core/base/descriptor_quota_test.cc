#include "core/io/descriptor_quota.h"

#include <sys/resource.h>

#include <vector>

#include "gtest/gtest.h"

namespace muster {
namespace {

TEST(DescriptorQuotaTest, GreedyJobDoesNotFailOneThatWasThereFirst) {
  rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = 1024;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &files), 0);

  const DescriptorShare first = TakeDescriptors("first", 500).value();
  std::vector<DescriptorShare> greedy;
  for (auto next = TakeDescriptors("greedy", 1); next.ok();
       next = TakeDescriptors("greedy", 1))
    greedy.push_back(*next);
  EXPECT_EQ(greedy.size(), (1024 - 32 - 500) * 3 / 4);
  EXPECT_TRUE(TakeDescriptors("first", 40).ok());
  EXPECT_FALSE(TakeDescriptors("first", 100).ok());
  EXPECT_TRUE(TakeDescriptors("third", 40).ok());
}

}  // namespace
}  // namespace muster
