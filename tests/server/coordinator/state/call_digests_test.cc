#include "server/coordinator/state/ledger/call_digests.h"

#include <random>
#include <vector>

#include "tests/support/matchers.h"

namespace muster {

namespace {

v1::Report ReportOfCalls(int rank, int size, int64_t first,
                         absl::Span<const uint32_t> digests) {
  v1::Report report;
  report.set_generation_id("g");
  report.mutable_top()->set_generation_id("g");
  report.mutable_watched()->set_rank(rank);
  report.mutable_watched()->set_group_size(size);
  v1::WatchedCalls::Run& run = *report.mutable_watched()->add_runs();
  run.set_first_sequence_number(first);
  run.mutable_digests()->Assign(digests.begin(), digests.end());
  return report;
}

TEST(CallDigestsTest, FindsTheFirstDifferenceHoweverTheReportsInterleave) {
  constexpr int kRanks = 4;
  constexpr size_t kCalls = 300;
  for (int seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<uint32_t> usual(kCalls);
    for (uint32_t& digest : usual) digest = random();
    std::vector<std::vector<uint32_t>> calls(kRanks, usual);
    // A position beyond the end stands for no difference.
    const size_t first_odd = random() % (2 * kCalls);
    std::vector<uint32_t>& odd = calls[random() % kRanks];
    for (size_t i = first_odd; i < kCalls; i += 1 + random() % 9) ++odd[i];

    CallDigests digests;
    std::vector<size_t> sent(kRanks);
    while (std::ranges::min(sent) < kCalls) {
      const size_t rank = random() % kRanks;
      const auto batch =
          absl::MakeSpan(calls[rank]).subspan(sent[rank], random() % 40);
      digests.Compare(ReportOfCalls(static_cast<int>(rank), kRanks,
                                    static_cast<int64_t>(sent[rank]), batch),
                      absl::UnixEpoch());
      sent[rank] += batch.size();
    }
    ASSERT_EQ(digests.dispute().has_value(), first_odd < kCalls)
        << "seed " << seed;
    EXPECT_EQ(
        digests.dispute().value_or(OpenDispute()).dispute.sequence_number(),
        first_odd < kCalls ? first_odd : 0)
        << "seed " << seed;
    EXPECT_LT(digests.bytes(), 1000) << "seed " << seed;
  }
}

TEST(CallDigestsTest, RankThatRunsFarAheadTakesBoundedMemory) {
  CallDigests digests;
  const std::vector<uint32_t> batch(100'000, 7);
  for (int64_t round = 0; round < 30; ++round)
    digests.Compare(ReportOfCalls(0, 2, round * 100'000, batch),
                    absl::UnixEpoch());
  digests.Compare(ReportOfCalls(0, 2, int64_t{1} << 50, {7}),
                  absl::UnixEpoch());
  EXPECT_LT(digests.bytes(), 16 << 20);
  EXPECT_TRUE(digests.Compare(ReportOfCalls(1, 2, int64_t{1} << 50, {8}),
                              absl::UnixEpoch()));
}

}  // namespace

}  // namespace muster
