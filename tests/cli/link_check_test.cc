#include "cli/commands/link_check.h"

#include "tests/support/matchers.h"

namespace muster {
namespace {

using testing::Key;

// Pairs that take 100 us and 10 ms, but for what `change` does to those with
// "w1".
std::vector<PairResult> LinkCheck(
    int workers, const std::function<void(PairResult&)>& change) {
  std::vector<std::string> names(workers);
  for (int i = 0; i < workers; ++i) names[i] = absl::StrCat("w", i);
  std::vector<PairResult> pairs = ChoosePairs(names);
  for (PairResult& pair : pairs) {
    pair.latency = absl::Microseconds(100);
    pair.transfer_time = absl::Milliseconds(10);
    if (pair.first == "w1" || pair.second == "w1") change(pair);
    pair.reachable = pair.error != "no route";
  }
  return pairs;
}

TEST(LinkCheckTest, NamesTheWorkerThatIsSlowOrCutOffAndNotItsPartners) {
  for (const int workers : {3, 4, 8, 9, 100}) {
    EXPECT_THAT(
        FindSlow(LinkCheck(workers,
                           [](PairResult& pair) { pair.transfer_time *= 4; }),
                 3),
        ElementsAre(Key("w1")));
    EXPECT_THAT(
        FindSlow(
            LinkCheck(workers, [](PairResult& pair) { pair.latency *= 20; }),
            3),
        ElementsAre(Key("w1")));
    const auto cut_off =
        LinkCheck(workers, [](PairResult& pair) { pair.error = "no route"; });
    EXPECT_THAT(FindUnreachable(cut_off),
                ElementsAre(testing::Pair("w1", "no route")));
    EXPECT_THAT(FindSlow(cut_off, 3), IsEmpty());
    EXPECT_THAT(FindUnreachable(LinkCheck(workers,
                                          [](PairResult& pair) {
                                            pair.error =
                                                "too large for the timeout";
                                          })),
                IsEmpty());
  }
}

TEST(LinkCheckTest, SmallDifferencesOneBadLinkAndTwoWorkersNameNobody) {
  EXPECT_THAT(FindSlow(LinkCheck(4,
                                 [](PairResult& pair) {
                                   pair.transfer_time *= 2;
                                   pair.latency *= 4;
                                 }),
                       3),
              IsEmpty());
  EXPECT_THAT(FindSlow(LinkCheck(4,
                                 [](PairResult& pair) {
                                   pair.transfer_time *=
                                       pair.second == "w2" ? 50 : 1;
                                 }),
                       3),
              IsEmpty());
  EXPECT_THAT(
      FindSlow(LinkCheck(2, [](PairResult& pair) { pair.transfer_time *= 50; }),
               3),
      IsEmpty());
}

TEST(LinkCheckTest, PairsGrowWithTheWorkersNotTheirSquare) {
  EXPECT_EQ(LinkCheck(8, [](PairResult&) {}).size(), 28);
  EXPECT_EQ(LinkCheck(100, [](PairResult&) {}).size(), 200);
}

}  // namespace
}  // namespace muster
