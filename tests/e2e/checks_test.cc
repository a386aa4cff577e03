#include <cmath>

#include "core/tensor/floats.h"
#include "tests/support/matchers.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

TEST(ChecksTest, FirstRankToBringANonFiniteNumberIsNamedWithItsBucket) {
  const Cluster cluster({.workers = 3});
  for (const std::string layout : {"000", "012", "a1b"}) {
    {
      const Ranks ranks(cluster, layout, [&](Rank& rank) {
        rank.options.group_options.check_finite = rank.rank == 0;
        for (const DType dtype :
             {DType::kFloat8E4M3, DType::kFloat8E5M2, DType::kFloat16,
              DType::kBFloat16, DType::kFloat32, DType::kFloat64,
              DType::kComplex64}) {
          for (const auto& [count, bad] :
               {std::pair(3, NAN),
                std::pair(dtype == DType::kFloat32 ? 700'000 : 1000,
                          -INFINITY)}) {
            const Group top = rank.Join();
            const Group group = top.Subgroup({2, 0, 1}).value();
            std::vector<std::byte> bytes(count * SizeOf(dtype));
            const Tensor tensor(bytes.data(), dtype, {count});
            const Work fine = group.AllReduce(tensor, {.name = "bucket 6"});
            EXPECT_OK(fine);
            EXPECT_OK(top.Barrier());
            if (rank.rank == 1)
              StoreFloat(
                  PartOf(dtype), bad,
                  &bytes[(count - 1) * SizeOf(dtype) - SizeOf(PartOf(dtype))]);
            const Work work = group.AllReduce(tensor, {.name = "bucket 7"});
            // It would pass the NaN on, if the first succeeded anywhere.
            const Work next = group.AllReduce(tensor, {.name = "bucket 8"});
            EXPECT_THAT(work,
                        AllOf(FailsWith(Code::kDataLoss,
                                        "a rank's input has a NaN or an "
                                        "infinity in \"bucket 7\""),
                              Blames("rank 1"),
                              Says(absl::StrCat("first at element ", count - 2,
                                                " of its tensor 0"))))
                << NameOf(dtype);
            EXPECT_THAT(next, Blames("rank 1"));
          }
        }
      });
    }
    cluster.AwaitCli({"why", "--json"},
                     R"({"verdict":"BAD_NUMBERS","at_fault":[1])");
  }
}

TEST(ChecksTest, PartThatARankHandsToItselfIsCheckedToo) {
  const Cluster cluster({.workers = 1});
  const Ranks ranks(cluster, "00", [&](Rank& rank) {
    rank.options.group_options.check_finite = true;
    std::vector<float> sent(1'000'000);
    std::vector<float> received(sent.size());
    if (rank.rank == 1) sent.back() = NAN;
    const Group group = rank.Join();
    EXPECT_THAT(group.AllToAll(Tensor::Of(received), Tensor::Of(sent)),
                AllOf(FailsWith(Code::kDataLoss, "a NaN"), Blames("rank 1")));
  });
}

TEST(ChecksTest, VariablesTurnThemOnAndGoodWorksPass) {
  const Cluster cluster({.workers = 2});
  const Ranks ranks(cluster, "01b", [&](Rank& rank) {
    setenv("MUSTER_CHECK_FINITE", "maybe", 1);
    EXPECT_THAT(
        Join("train", rank.options),
        FailsWith(Code::kInvalidArgument, "MUSTER_CHECK_FINITE is \"maybe\""));
    setenv("MUSTER_CHECK_FINITE", "1", 1);
    setenv("MUSTER_VERIFY_RESULTS", "true", 1);
    const Group group = rank.Join();
    EXPECT_TRUE(group.options().check_finite && group.options().verify_results);
    for (const int count : {0, 5, 1'200'000}) {
      ExpectGoodAllReduce(group, count);
      // What is only written may hold anything, and the largest float is
      // finite.
      std::vector<float> values(
          count, rank.rank == 1 ? std::numeric_limits<float>::max() : NAN);
      EXPECT_OK(group.Broadcast(Tensor::Of(values), {.root_rank = 1}));
      values.resize(count / (1 + rank.rank));
      EXPECT_EQ(group.CallBoxed("allgather", Tensor::Of(values))
                    .Result()
                    .value()
                    .size(),
                3);
      EXPECT_OK(group.CallBoxed("gather", Tensor::Of(values)));
    }
    EXPECT_OK(group.Barrier());
  });
}

}  // namespace
}  // namespace muster
