// Draws groups and calls from a seed, and holds each result to the reference.

#include <random>

#include "tests/support/ranks.h"
#include "tests/support/reference.h"
#include "tests/support/trial.h"

namespace muster {
namespace {

constexpr int kTrialWorkers = 4;
constexpr int kTrialsPerGroup = 44;

// 1 to 6 ranks in turn, each on any worker and over either way.
RankLayout DrawLayout(int number, std::mt19937_64& random) {
  const uint64_t workers = 1 + random() % kTrialWorkers;
  RankLayout layout;
  while (std::ssize(layout) <= number % 6)
    layout +=
        static_cast<char>((random() % 3 == 0 ? 'a' : '0') + random() % workers);
  return layout;
}

// Mostly small, but also past the envelope, and past a slice.
int64_t DrawBytes(std::mt19937_64& random) {
  constexpr int64_t kSizes[] = {
      0,     1,     8,      8,      16,      100,     100,     900,
      5'000, 5'000, 30'000, 30'000, 140'000, 140'000, 700'000, 2'400'000};
  return kSizes[random() % std::size(kSizes)];
}

class PropertyTest : public testing::TestWithParam<int> {};

TEST_P(PropertyTest, RandomCallsInRandomGroupsAgreeWithTheReference) {
  const Cluster cluster({.workers = kTrialWorkers});
  std::mt19937_64 random(GetParam());
  const auto reductions = reference::AllReductions();
  const std::vector<std::string> operators = TrialOperators();
  for (int number = 0; number < 6; ++number) {
    const RankLayout layout = DrawLayout(number, random);
    std::vector<Trial> trials;
    while (trials.size() < kTrialsPerGroup) {
      const auto [dtype, reduce_op] = reductions[random() % reductions.size()];
      trials.push_back({operators[random() % operators.size()], dtype,
                        reduce_op, DrawBytes(random), random()});
    }
    const Ranks ranks(cluster, layout, [&](Rank& rank) {
      const Group group = rank.Join(absl::StrCat("group ", number));
      for (const Trial& trial : trials)
        ASSERT_NO_FATAL_FAILURE(RunTrial(group, trial));
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, PropertyTest, testing::Range(1, 6));

}  // namespace
}  // namespace muster
