// Inputs on which other libraries have given wrong values.

#include <cmath>
#include <numeric>

#include "tests/support/ranks.h"
#include "tests/support/reference.h"

namespace muster {
namespace {

// Runs `body` with all ranks on one worker, each on its own, and in two blocks.
void OnLayouts(int size, const std::function<void(const Group&)>& body) {
  RunGroup(std::string(size, '0'), body);
  RunGroup(std::string("0123").substr(0, size), body);
  if (size > 2) RunGroup(std::string("0011").substr(0, size), body);
}

// Reduces a short tensor and a long one that hold the rank's value throughout.
void ExpectNarrow(DType dtype, ReduceOp op, const std::vector<double>& by_rank,
                  double expected) {
  OnLayouts(static_cast<int>(by_rank.size()), [&](const Group& group) {
    for (const int64_t count : {1, 300'001}) {
      std::string bytes = reference::Repeat(
          dtype, {reference::Encode(dtype, by_rank[group.rank()])}, count);
      ASSERT_OK(group.AllReduce(Tensor(bytes.data(), dtype, {count}),
                                {.reduce_op = op}));
      EXPECT_EQ(reference::Decode(
                    dtype, *reinterpret_cast<const uint16_t*>(bytes.data())),
                expected);
      EXPECT_TRUE(bytes ==
                  reference::Repeat(dtype, {reference::Encode(dtype, expected)},
                                    count));
    }
  });
}

TEST(ValuesTest, Float16SumRoundsToNearest) {
  ExpectNarrow(DType::kFloat16, ReduceOp::kSum, {2312, 24432}, 26752);
}

TEST(ValuesTest, Float16SumRoundsOnce) {
  ExpectNarrow(DType::kFloat16, ReduceOp::kSum, {2048, 1, 1}, 2050);
}

TEST(ValuesTest, Float16AverageDoesNotOverflow) {
  ExpectNarrow(DType::kFloat16, ReduceOp::kAvg, {40000, 40000, 40000, 40000},
               40000);
}

TEST(ValuesTest, BFloat16Sums) {
  ExpectNarrow(DType::kBFloat16, ReduceOp::kSum, {0.5, 3.5}, 4);
}

TEST(ValuesTest, BoolSumIsStoredAsOne) {
  OnLayouts(2, [](const Group& group) {
    uint8_t value = 1;
    ASSERT_OK(group.AllReduce(Tensor(&value, DType::kBool, {})));
    EXPECT_EQ(value, 1);
  });
}

TEST(ValuesTest, OneColumnOfAMatrixLeavesTheOthersAlone) {
  OnLayouts(2, [](const Group& group) {
    const int r = group.rank();
    std::vector<int> matrix(12);
    std::iota(matrix.begin(), matrix.end(), 100 * r);
    ASSERT_OK(group.AllReduce(Tensor(&matrix[1], DType::kInt32, {3}, {4})));
    ASSERT_OK(group.Broadcast(Tensor(&matrix[2], DType::kInt32, {3}, {4}),
                              {.root_rank = 1}));
    EXPECT_THAT(matrix, ElementsAre(100 * r, 102, 102, 100 * r + 3, 100 * r + 4,
                                    110, 106, 100 * r + 7, 100 * r + 8, 118,
                                    110, 100 * r + 11));
  });
}

TEST(ValuesTest, ReduceLeavesNonRootUntouched) {
  OnLayouts(2, [](const Group& group) {
    std::vector<float> values = group.rank() == 0 ? std::vector<float>{2, 4, 6}
                                                  : std::vector<float>{1, 1, 1};
    ASSERT_OK(group.Reduce(Tensor::Of(values)));
    EXPECT_EQ(values, (group.rank() == 0 ? std::vector<float>{3, 5, 7}
                                         : std::vector<float>{1, 1, 1}));
  });
}

TEST(ValuesTest, NanOfAnyRankWinsMinAndMax) {
  OnLayouts(3, [](const Group& group) {
    for (const ReduceOp op : {ReduceOp::kMin, ReduceOp::kMax}) {
      for (const int count : {3, 90'000}) {
        std::vector<float> values(count, static_cast<float>(group.rank()));
        for (int i = group.rank(); i < count; i += 3) values[i] = NAN;
        ASSERT_OK(group.AllReduce(Tensor::Of(values), {.reduce_op = op}));
        EXPECT_TRUE(std::all_of(values.begin(), values.end(),
                                [](float value) { return std::isnan(value); }));
      }
    }
  });
}

TEST(ValuesTest, EmptyAllGatherWorksAndSoDoesTheNextCollective) {
  OnLayouts(2, [](const Group& group) {
    const Tensor empty(nullptr, DType::kFloat32, {2, 0, 3});
    const TensorList outputs =
        group.AllGather({empty, empty}, empty).Result().value();
    ASSERT_EQ(outputs.size(), 2);
    EXPECT_THAT(outputs[1].shape(), ElementsAre(2, 0, 3));
    ExpectGoodAllReduce(group);
  });
}

TEST(ValuesTest, AllGatherTakesItsInputFromItsOwnPartOfTheOutput) {
  OnLayouts(3, [](const Group& group) {
    for (const int64_t count : {2, 700'000}) {
      std::vector<int> heap(3 * count);
      for (const Tensor& all :
           {Tensor::Of(heap),
            AllocateShared(DType::kInt32, {3 * count}).value()}) {
        const Tensor mine = all.View(group.rank() * count, {count});
        std::iota(mine.values<int>().begin(), mine.values<int>().end(),
                  group.rank() * count);
        ASSERT_OK(group.AllGather(all, mine));
        std::vector<int> expected(3 * count);
        std::iota(expected.begin(), expected.end(), 0);
        EXPECT_TRUE(all.values<int>() == absl::MakeSpan(expected));
      }
    }
  });
}

TEST(ValuesTest, WorksOnOneTensorSeeEachOthersResultsOnAnyMemory) {
  OnLayouts(2, [](const Group& group) {
    for (const int64_t count : {4, 800'000}) {
      std::vector<int> heap(count);
      for (const Tensor& all :
           {Tensor::Of(heap), AllocateShared(DType::kInt32, {count}).value()}) {
        std::ranges::fill(all.values<int>(), 1);
        group.AllReduce(all);
        group.AllReduce(Tensor(all.data() + 12, DType::kInt32, {2}, {-2}));
        group.Reduce(all, {.root_rank = 1});
        ASSERT_OK(group.Broadcast(all, {.root_rank = 1}));
        EXPECT_THAT(all.values<int>().first(4), ElementsAre(4, 8, 4, 8));
      }
    }
  });
}

TEST(ValuesTest, GradientsReadyInOppositeOrdersMeetTheirOwnCounterparts) {
  OnLayouts(2, [](const Group& group) {
    std::vector<float> weights(4);
    const auto bucketer =
        MakeBucketer(group, {Tensor::Of(weights), Tensor::Of(weights)},
                     {.bucket_bytes = 16})
            .value();
    ASSERT_EQ(bucketer->buckets().size(), 2);
    for (int step = 0; step < 3; ++step) {
      for (const int parameter : {group.rank(), 1 - group.rank()}) {
        std::ranges::fill(bucketer->gradient(parameter).values<float>(),
                          100 * parameter + 2 * group.rank() + step);
        ASSERT_OK(bucketer->MarkReady(parameter));
      }
      ASSERT_OK(bucketer->Finish());
      EXPECT_THAT(bucketer->gradient(0).values<float>(), Each(1 + step));
      EXPECT_THAT(bucketer->gradient(1).values<float>(), Each(101 + step));
    }
  });
}

}  // namespace
}  // namespace muster
