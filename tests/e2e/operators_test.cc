// Every operator against the reference, in real processes on many layouts.

#include <algorithm>
#include <cstring>
#include <optional>
#include <random>

#include "tests/support/guarded_tensor.h"
#include "tests/support/ranks.h"
#include "tests/support/reference.h"
#include "tests/support/trial.h"

namespace muster {
namespace {

using reference::Bits;

class OperatorsTest : public testing::TestWithParam<const char*> {};

TEST(EveryCombinationTest, IsExact) {
  for (const char* layout : {"000", "01a"}) {
    RunGroup(layout, [](const Group& group) {
      uint64_t seed = 0;
      for (const auto& [dtype, reduce_op] : reference::AllReductions()) {
        for (const std::string& op : TrialOperators()) {
          if (!Reduces(op) && reduce_op != ReduceOp::kSum) continue;
          // The first rides in the envelope, and the second mostly goes through
          // Gloo.
          for (const int64_t bytes : {264, 90'000})
            ASSERT_NO_FATAL_FAILURE(
                RunTrial(group, {op, dtype, reduce_op, bytes, ++seed}));
        }
      }
    });
  }
}

// Gloo's algorithm goes by the size and the count of workers, and the local
// phases follow its messages. A checked call never rides in the envelope, so
// some arrays here have fewer elements than there are workers.
TEST(ManyWorkersTest, AllReduceIsExactWithEachAlgorithm) {
  const Cluster cluster({.workers = 12});
  for (const std::string layout :
       {"011", "0122", "01233", "0123455", "01234566", "012345677",
        "0123456789::", "0123456789:;;"}) {
    const Ranks ranks(cluster, layout, [&](Rank& rank) {
      rank.options.group_options.verify_results = true;
      const Group group = rank.Join(layout);
      uint64_t seed = 0;
      for (const int64_t bytes : {8, 40, 131'080, 700'008, 2'100'000}) {
        for (const auto& [dtype, reduce_op] :
             {std::pair(DType::kInt32, ReduceOp::kSum),
              std::pair(DType::kBFloat16, ReduceOp::kMax)})
          ASSERT_NO_FATAL_FAILURE(
              RunTrial(group, {"allreduce", dtype, reduce_op, bytes, ++seed}));
      }
    });
  }
}

TEST_P(OperatorsTest, EveryOperatorIsExactAtEverySize) {
  RunGroup(GetParam(), [](const Group& group) {
    std::mt19937_64 random(group.size());
    const auto reductions = reference::AllReductions();
    for (const int64_t bytes : {0, 8, 5'000, 130'000, 2 << 20}) {
      for (const std::string& op : TrialOperators()) {
        const auto [dtype, reduce_op] =
            reductions[random() % reductions.size()];
        ASSERT_NO_FATAL_FAILURE(
            RunTrial(group, {op, dtype, reduce_op, bytes, random()}));
      }
    }
    RunTrial(group, {"allreduce", DType::kFloat16, ReduceOp::kAvg, 5'000'002,
                     random()});
  });
}

TEST_P(OperatorsTest, BarrierWaitsForTheLastRank) {
  Latch waiting;
  RunGroup(GetParam(), [&](const Group& group) {
    if (group.rank() == group.size() - 1) {
      waiting.Await(group.size() - 1);
      EXPECT_OK(group.Barrier());
      return;
    }
    const Work barrier = group.Barrier();
    EXPECT_THAT(
        barrier.Wait(absl::Milliseconds(30)),
        FailsWith(Code::kDeadlineExceeded, "barrier #0 is still pending"));
    waiting.Arrive();
    EXPECT_OK(barrier);
  });
}

// Sums of such values do depend on the order of operands.
TEST_P(OperatorsTest, BitsAreTheSameOnAllRanksAndForAllMemory) {
  RunGroup(GetParam(), [](const Group& group) {
    for (const int64_t count : {100, 50'000, 1'200'000}) {
      std::mt19937_64 random(group.rank());
      std::vector<Bits> pattern(61);
      for (Bits& bits : pattern)
        bits = reference::Encode(
            DType::kFloat32, std::normal_distribution<double>(0, 1e3)(random));
      const std::string input =
          reference::Repeat(DType::kFloat32, pattern, count);
      std::string first(input.size(), '\0');
      for (int round = 0; round < 3; ++round) {
        const GuardedTensor values(
            DType::kFloat32, {count}, input,
            static_cast<Memory>((round + group.rank()) % 3), random);
        ASSERT_OK(group.AllReduce(values.tensor()));
        if (round == 0) {
          values.tensor().Pack(0, count,
                               reinterpret_cast<std::byte*>(first.data()));
          ASSERT_OK(
              group.Broadcast(Tensor(first.data(), DType::kFloat32, {count})));
        }
        EXPECT_TRUE(values.Holds(first))
            << count << " elements, round " << round;
      }
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Layouts, OperatorsTest,
                         testing::Values("0", "00", "01", "ab", "001", "012",
                                         "0000", "0a1b", "0101", "0111",
                                         "01120", "01234"),

                         [](const auto& info) {
                           return std::string(info.param);
                         });

}  // namespace
}  // namespace muster
