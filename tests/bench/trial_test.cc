// A benchmark's check must notice a wrong result.

#include "bench/trial.h"

#include <vector>

#include "tests/support/matchers.h"

namespace muster::bench {
namespace {

std::byte* BytesOf(std::vector<float>& values) {
  return reinterpret_cast<std::byte*>(values.data());
}

TEST(TrialTest, OnlyTheSumsOfThisRoundPass) {
  constexpr int kRanks = 3;
  constexpr int kCount = 10'000;
  const auto trial = [](int rank) {
    return Trial(Collective::kAllReduce, DType::kFloat32, 4 * kCount, rank,
                 kRanks);
  };
  std::vector<float> sums(kCount);
  for (int rank = 0; rank < kRanks; ++rank) {
    std::vector<float> input(kCount);
    trial(rank).Fill(/*round=*/5, BytesOf(input));
    for (int i = 0; i < kCount; ++i) sums[i] += input[i];
  }
  const auto check = [&](int round, int calls) {
    return trial(1).Check(round, calls, BytesOf(sums), nullptr);
  };
  EXPECT_OK(check(5, 1));
  EXPECT_THAT(check(6, 1), FailsWith(Code::kDataLoss, "rank 1 is wrong"));
  EXPECT_THAT(check(5, 2), FailsWith(Code::kDataLoss, "rank 1 is wrong"));
  for (float& sum : sums) sum *= kRanks;
  EXPECT_OK(check(5, 2));
  sums.back() += 1;
  EXPECT_THAT(check(5, 2), FailsWith(Code::kDataLoss, "rank 1 is wrong"));
}

TEST(TrialTest, PartsFromTheWrongRanksFail) {
  constexpr int kPart = 20;
  const auto trial = [](int rank) {
    return Trial(Collective::kAllGather, DType::kFloat32, 8 * kPart, rank, 2);
  };
  for (const int first : {0, 1}) {
    std::vector<float> all(2 * kPart);
    trial(first).Fill(/*round=*/0, BytesOf(all));
    trial(1 - first).Fill(/*round=*/0, BytesOf(all) + kPart * sizeof(float));
    EXPECT_EQ(trial(0).Check(0, 1, nullptr, BytesOf(all)).ok(), first == 0);
  }
}

}  // namespace
}  // namespace muster::bench
