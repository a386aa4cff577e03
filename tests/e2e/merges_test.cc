// The operators that make their outputs: sparse_allreduce and topk.

#include <cmath>
#include <map>
#include <random>

#include "tests/support/ranks.h"

namespace muster {
namespace {

TEST(SparseTest, RankWithNoEntriesGetsTheSumOfTheOthers) {
  OnLayouts(3, [](const Group& group) {
    std::vector<int64_t> indices =
        std::vector<std::vector<int64_t>>{{7, 2, 7}, {}, {2, 0}}[group.rank()];
    std::vector<float> values =
        std::vector<std::vector<float>>{{1, 2, 4}, {}, {8, 16}}[group.rank()];
    const TensorList sum =
        group.SparseAllReduce({Tensor::Of(indices), Tensor::Of(values), {10}})
            .Result()
            .value();
    EXPECT_THAT(sum[0].shape(), ElementsAre(1, 3));
    EXPECT_THAT(sum[0].values<int64_t>(), ElementsAre(0, 2, 7));
    EXPECT_THAT(sum[1].values<float>(), ElementsAre(16, 10, 5));

    const TensorList none =
        group
            .SparseAllReduce({Tensor(nullptr, DType::kInt64, {2, 0}),
                              Tensor(nullptr, DType::kFloat16, {0, 3}),
                              {4, 4, 3}})
            .Result()
            .value();
    EXPECT_THAT(none[1].shape(), ElementsAre(0, 3));
  });
}

TEST(SparseTest, RandomTensorsAverageAsAMapDoes) {
  OnLayouts(4, [](const Group& group) {
    std::mt19937_64 random(5);
    // The last is more than a window on some ranks.
    for (const auto& [most, width] :
         {std::pair<int64_t, int64_t>{5, 1}, {3000, 3}, {3000, 400}}) {
      std::map<std::pair<int64_t, int64_t>, double> expected;
      std::vector<int64_t> indices;
      std::vector<double> values;
      for (int rank = 0; rank < 4; ++rank) {
        const auto entries = static_cast<int64_t>(random() % most);
        if (rank == group.rank()) indices.resize(2 * entries);
        for (int64_t i = 0; i < entries; ++i) {
          const std::pair<int64_t, int64_t> index(random() % 40,
                                                  random() % 90 << 30);
          const auto value = static_cast<double>(random() % 1000);
          expected[index] += value / 4;
          if (rank != group.rank()) continue;
          std::tie(indices[i], indices[entries + i]) = index;
          values.insert(values.end(), width, value);
        }
      }
      const int64_t entries = std::ssize(indices) / 2;
      const SparseTensor own = {
          Tensor(indices.data(), DType::kInt64, {2, entries}),
          Tensor(values.data(), DType::kFloat64, {entries, width}),
          {40, int64_t{90} << 30, width}};
      const TensorList result =
          group.SparseAllReduce(own, {.reduce_op = ReduceOp::kAvg})
              .Result()
              .value();
      ASSERT_THAT(result[1].shape(), ElementsAre(expected.size(), width));
      for (size_t i = 0; const auto& [index, value] : expected) {
        ASSERT_EQ(std::pair(result[0].values<int64_t>()[i],
                            result[0].values<int64_t>()[expected.size() + i]),
                  index);
        ASSERT_EQ(
            std::ranges::count(
                result[1].values<double>().subspan(i++ * width, width), value),
            width);
      }
    }
  });
}

TEST(SparseTest, IndexOutOfRangeAndAnotherShapeNameTheirRank) {
  for (const bool bad_index : {true, false}) {
    OnLayouts(3, [&](const Group& group) {
      const bool wrong = group.rank() == 1;
      const std::vector<int64_t> indices = {wrong && bad_index ? 10 : 1};
      const std::vector<float> values = {1};
      EXPECT_THAT(
          group.SparseAllReduce({Tensor::Of(indices),
                                 Tensor::Of(values),
                                 {wrong && !bad_index ? 11 : 10}}),
          AllOf(
              Blames("rank 1"),
              FailsWith(Code::kFailedPrecondition,
                        bad_index ? "index 10 of entry 0 is outside dimension 0"
                                  : "float32[11]")));
    });
  }
}

TEST(TopKTest, AgreesWithASortOfAllScores) {
  OnLayouts(3, [](const Group& group) {
    std::mt19937_64 random(9);
    for (const auto& [most, k, smallest] : {std::tuple{4, 100, 0},
                                            {300, 10, 1},
                                            {300, 1, 0},
                                            {400'000, 1000, 0}}) {
      std::vector<std::tuple<float, int, int64_t>> all;
      std::vector<float> scores;
      std::vector<int64_t> ids;
      for (int rank = 0; rank < 3; ++rank) {
        for (auto i = static_cast<int64_t>(random() % most); i > 0; --i) {
          const auto score = static_cast<float>(random() % 5000);
          const int64_t id = std::ssize(all);
          all.emplace_back(smallest != 0 ? score : -score, rank, id);
          if (rank != group.rank()) continue;
          scores.push_back(score);
          ids.push_back(id);
        }
      }
      const size_t kept = std::min<size_t>(k, all.size());
      std::partial_sort(all.begin(), all.begin() + static_cast<int64_t>(kept),
                        all.end());
      const TensorList best =
          group
              .CallBoxed("topk", {Tensor::Of(scores), Tensor::Of(ids)},
                         {.arguments = {{"k", k}, {"smallest", smallest}}})
              .Result()
              .value();
      ASSERT_EQ(best.at(0).count(), kept);
      for (size_t i = 0; i < kept; ++i)
        ASSERT_EQ(
            std::tuple((smallest != 0 ? 1 : -1) * best[0].values<float>()[i],
                       best[2].values<int>()[i], best[1].values<int64_t>()[i]),
            all[i]);
    }
  });
}

TEST(TopKTest, NanComesLastAndIdsDefaultToPositions) {
  RunGroup("01", [](const Group& group) {
    const std::vector<double> scores = {NAN, 1.0 + group.rank()};
    const TensorList best =
        group.CallBoxed("topk", Tensor::Of(scores), {.arguments = {{"k", 3}}})
            .Result()
            .value();
    EXPECT_THAT(best[0].values<double>(), ElementsAre(2, 1, testing::IsNan()));
    EXPECT_THAT(best[1].values<int64_t>(), ElementsAre(1, 1, 0));
    EXPECT_THAT(best[2].values<int>(), ElementsAre(1, 0, 0));
  });
}

}  // namespace
}  // namespace muster
