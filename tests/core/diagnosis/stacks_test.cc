#include "core/diagnosis/stacks.h"

#include "tests/support/matchers.h"
#include "tests/support/parse.h"

namespace muster {
namespace {

v1::ProcessStack StackAtLine(int line) {
  return Parse<v1::ProcessStack>(absl::StrCat(
      "threads { frames { file: 'a.py' function: 'f' line: ", line, " } }"));
}

TEST(StacksTest, StacksBeyondTheLimitAreLeftOutButNoRankIs) {
  StackMerger merger(2 * StackAtLine(1).ByteSizeLong());
  for (const auto& [rank, line] :
       {std::pair{4, 1}, {0, 1}, {1, 2}, {2, 3}, {3, 1}})
    merger.Add(rank, StackAtLine(line));
  const auto merged = merger.Merged();
  ASSERT_EQ(merged.size(), 3);
  EXPECT_THAT(DescribeStacks(merged[0], false),
              ElementsAre("rank 1, main thread:", "  a.py:2 in f"));
  EXPECT_THAT(
      DescribeStacks(merged[1], false),
      ElementsAre(AllOf(HasSubstr("rank 2: no stack"), HasSubstr("too many"))));
  EXPECT_THAT(merged[2].ranks(), ElementsAre(0, 3, 4));
}

TEST(StacksTest, ShortFormShowsTheUsersFramesAndHidesTheThreadsOfLibraries) {
  const auto stacks = Parse<v1::RankStacks>(R"(ranks: 5 stack {
      threads { frames { file: "queue.py" line: 9 function: "get" library: true }
                frames { file: "loader.py" line: 8 function: "next" library: true }
                frames { file: "train.py" line: 7 function: "main" } }
      threads { frames { file: "tqdm.py" line: 6 function: "run" library: true } } })");
  EXPECT_THAT(DescribeStacks(stacks, /*in_full=*/false),
              ElementsAre("rank 5, main thread:", "  train.py:7 in main",
                          "  inside a library, at queue.py:9 in get"));
  EXPECT_EQ(DescribeStacks(stacks, /*in_full=*/true).size(), 6);
}

TEST(StacksTest, ShortFormNamesThePackageThatWaitsInTheStandardLibrary) {
  const auto stacks = Parse<v1::RankStacks>(R"(ranks: 5 stack { threads {
      frames { file: "queue.py" line: 9 function: "get" library: true }
      frames { file: "site-packages/loader.py" line: 8 function: "next" library: true }
      frames { file: "site-packages/trainer.py" line: 3 function: "fit" library: true }
      frames { file: "train.py" line: 7 function: "main" } } })");
  EXPECT_THAT(DescribeStacks(stacks, /*in_full=*/false),
              ElementsAre("rank 5, main thread:", "  train.py:7 in main",
                          "  inside a library, at queue.py:9 in get",
                          "  on behalf of site-packages/loader.py:8 in next"));
}

TEST(StacksTest, StackFromARankIsMadePrintableAndSmall) {
  v1::ProcessStack stack;
  stack.add_threads();
  for (int i = 0; i < 5000; ++i)
    stack.add_threads()->add_frames()->set_file("\x1b[2J\n" +
                                                std::string(100, 'x'));
  const v1::ProcessStack clean = CleanStack(stack);
  EXPECT_LT(clean.ByteSizeLong(), 70'000);
  ASSERT_EQ(clean.threads(0).frames_size(), 1);
  EXPECT_EQ(clean.threads(0).frames(0).file().find_first_of("\x1b\n"),
            std::string::npos);
}

}  // namespace
}  // namespace muster
