// The average of integers is the exact sum, divided and rounded toward zero.

#include <array>
#include <limits>

#include "tests/support/ranks.h"
#include "tests/support/trial.h"

namespace muster {
namespace {

// Three ranks' values of one element, and their average.
template <typename T>
std::vector<std::array<T, 4>> AverageCases() {
  constexpr T kMax = std::numeric_limits<T>::max();
  constexpr T kMin = std::numeric_limits<T>::min();
  std::vector<std::array<T, 4>> cases = {{kMax, kMax, kMax, kMax},
                                         {kMin, kMin, kMin, kMin},
                                         {kMax, kMax, kMax - 1, kMax - 1},
                                         {100, 100, 100, 100},
                                         {1, 1, 0, 0}};
  if constexpr (std::is_signed_v<T>)
    cases.insert(cases.end(), {{-1, -1, 0, 0},
                               {kMin, kMin, kMin + 1, kMin + 1},
                               {kMax, kMin, -7, -2}});
  return cases;
}

template <typename T>
void ExpectExactAverages(const Group& group) {
  SCOPED_TRACE(NameOf(DTypeOf<T>()));
  const std::vector<std::array<T, 4>> cases = AverageCases<T>();
  const AllReduceOptions average = {.reduce_op = ReduceOp::kAvg};
  // Through the envelope, and through Gloo.
  for (const int64_t count : {8, 140'001}) {
    const auto column = [&](int position) {
      std::vector<T> values(count);
      for (int64_t i = 0; i < count; ++i)
        values[i] = cases[i % cases.size()][position];
      return values;
    };
    const std::vector<T> expected = column(3);
    std::vector<T> own = column(group.rank());

    std::vector<T> values = own;
    ASSERT_OK(group.AllReduce(Tensor::Of(values), average));
    EXPECT_TRUE(values == expected);

    values = own;
    ASSERT_OK(group.Reduce(Tensor::Of(values),
                           {.reduce_op = ReduceOp::kAvg, .root_rank = 1}));
    EXPECT_TRUE(values == (group.rank() == 1 ? expected : own));

    values = own;
    std::vector<float> floats = {static_cast<float>(group.rank() % 2) * 1.5F};
    std::vector<int8_t> bytes = {100};
    ASSERT_OK(group.AllReduceCoalesced(
        {Tensor::Of(bytes), Tensor::Of(values), Tensor::Of(floats)}, average));
    EXPECT_TRUE(values == expected);
    EXPECT_THAT(bytes, ElementsAre(100));
    EXPECT_THAT(floats, ElementsAre(0.5));

    const Tensor input = Tensor::Of(own);
    values.assign(count, 1);
    ASSERT_OK(group.ReduceScatter(Tensor::Of(values), {input, input, input},
                                  average));
    EXPECT_TRUE(values == expected);

    std::vector<int64_t> index = {2};
    const absl::StatusOr<TensorList> sparse =
        group
            .SparseAllReduce(
                {Tensor::Of(index), input.View(0, {1, count}), {5, count}},
                average)
            .Result();
    ASSERT_OK(sparse);
    EXPECT_TRUE(std::ranges::equal((*sparse)[1].values<T>(), expected));
  }
}

class IntegerAverageTest : public testing::TestWithParam<const char*> {};

TEST_P(IntegerAverageTest, ExtremeValuesDoNotOverflowWithOrWithoutTheChecks) {
  const Cluster cluster({.workers = WorkersOf(GetParam())});
  const Ranks ranks(cluster, GetParam(), [](Rank& rank) {
    for (const bool checked : {false, true}) {
      rank.options.group_options.check_finite = checked;
      rank.options.group_options.verify_results = checked;
      const Group group = rank.Join(checked ? "checked" : "plain");
      ExpectExactAverages<int8_t>(group);
      ExpectExactAverages<uint8_t>(group);
      ExpectExactAverages<int16_t>(group);
      ExpectExactAverages<uint16_t>(group);
      ExpectExactAverages<int32_t>(group);
      ExpectExactAverages<uint32_t>(group);
      ExpectExactAverages<int64_t>(group);
      ExpectExactAverages<uint64_t>(group);
    }
  });
}

TEST_P(IntegerAverageTest, RandomValuesInSeveralSlicesMatchTheReference) {
  RunGroup(GetParam(), [](const Group& group) {
    for (const char* op :
         {"allreduce", "allreduce_coalesced", "reduce", "reduce_scatter"}) {
      for (const DType dtype : {DType::kInt8, DType::kUInt64})
        RunTrial(group, {op, dtype, ReduceOp::kAvg, 2'400'000, 15});
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Layouts, IntegerAverageTest,
                         testing::Values("000", "012", "a01"));

}  // namespace
}  // namespace muster
