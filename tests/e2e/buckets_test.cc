#include "tests/support/ranks.h"
#include "tests/support/reference.h"

namespace muster {
namespace {

TEST(BucketsTest, SparseAndUnusedParametersAverageWithTheRest) {
  OnLayouts(2, [](const Group& group) {
    std::vector<float> table(20);
    std::vector<float> weights(3);
    const Tensor dense = Tensor::Of(weights);
    const auto bucketer =
        MakeBucketer(
            group,
            {Tensor(table.data(), DType::kFloat32, {10, 2}), dense, dense},
            {.sparse_parameters = {0}, .find_unused_parameters = true})
            .value();
    std::vector<int64_t> seen_indices;
    bucketer->SetHook([&, average = AverageHook(group)](GradBucket& bucket) {
      if (const auto& indices = bucket.sparse_gradient_indices())
        seen_indices.assign(indices->values<int64_t>().begin(),
                            indices->values<int64_t>().end());
      return average(bucket);
    });

    std::vector<int64_t> indices = {7, int64_t{3} * group.rank()};
    std::vector<float> rows = {1, 2, 10, 20};
    ASSERT_OK(bucketer->MarkSparseReady(
        0, Tensor::Of(indices), Tensor(rows.data(), DType::kFloat32, {2, 2})));
    for (const size_t parameter : {1, 2}) {
      std::ranges::fill(bucketer->gradient(parameter).values<float>(), 8);
      ASSERT_OK(bucketer->MarkReady(parameter));
    }
    ASSERT_OK(bucketer->Finish());
    EXPECT_EQ(seen_indices, indices);
    EXPECT_THAT(bucketer->sparse_gradient(0)->indices.values<int64_t>(),
                ElementsAre(0, 3, 7));
    EXPECT_THAT(bucketer->sparse_gradient(0)->values.values<float>(),
                ElementsAre(5, 10, 5, 10, 1, 2));
    EXPECT_FALSE(bucketer->sparse_gradient(1).has_value());

    // Only rank 1 has a gradient, for parameter 1. The last step's must not
    // count again.
    if (group.rank() == 1) {
      std::ranges::fill(bucketer->gradient(1).values<float>(), 6);
      ASSERT_OK(bucketer->MarkReady(1));
      ASSERT_OK(bucketer->MarkUnused(2));
    }
    ASSERT_OK(bucketer->Finish());
    EXPECT_THAT(bucketer->gradient(1).values<float>(), Each(3));
    EXPECT_THAT(bucketer->gradient(2).values<float>(), Each(0));
    EXPECT_EQ(bucketer->sparse_gradient(0)->values.count(), 0);
    EXPECT_THAT((std::vector{bucketer->was_used(0), bucketer->was_used(1),
                             bucketer->was_used(2)}),
                ElementsAre(false, true, false));

    EXPECT_THAT(bucketer->MarkReady(0), Says("needs MarkSparseReady"));
    EXPECT_THAT(
        bucketer->MarkSparseReady(0, Tensor::Of(indices), Tensor::Of(rows)),
        Says("a row for each"));
  });
}

TEST(BucketsTest, CompressionGivesTheNarrowAverageWithoutOverflow) {
  for (const DType narrow : {DType::kFloat16, DType::kBFloat16}) {
    OnLayouts(4, [&](const Group& group) {
      std::vector<float> weights(700'001);
      std::vector<double> exact(1);
      const auto bucketer =
          MakeBucketer(group, {Tensor::Of(weights), Tensor::Of(exact)}).value();
      bucketer->SetHook(CompressHook(group, narrow));
      const absl::Span<float> gradient = bucketer->gradient(0).values<float>();
      // Only one rank has the first, so it is rounded once on any layout. The
      // sum of the others is beyond float16.
      std::ranges::fill(gradient, 32768);
      gradient[0] = group.rank() == 2 ? 4.004F : 0;
      bucketer->gradient(1).values<double>()[0] = 1 + 0x1p-40;
      ASSERT_OK(bucketer->MarkReady(0));
      ASSERT_OK(bucketer->MarkReady(1));
      ASSERT_OK(bucketer->Finish());
      EXPECT_EQ(gradient[0],
                reference::Decode(narrow, reference::Encode(narrow, 1.001)));
      EXPECT_EQ(std::ranges::count(gradient, 32768), gradient.size() - 1);
      EXPECT_EQ(bucketer->gradient(1).values<double>()[0], 1 + 0x1p-40);
    });
  }
}

}  // namespace
}  // namespace muster
