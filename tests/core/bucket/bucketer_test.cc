#include "muster/bucketer.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <stdexcept>

#include "core/tensor/shared_buffer.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

Work Done(const Tensor& result) {
  Promise<TensorList> promise;
  promise.Set(TensorList{result});
  return Work::FromFuture(promise.future());
}

class BucketerTest : public testing::Test {
 protected:
  Tensor Parameter(DType dtype, Shape shape) {
    return {memory_.data(), dtype, std::move(shape)};
  }

  std::vector<double> memory_ = std::vector<double>(100);
  // In buckets of 40 bytes: {4, 3}, {2}, {1}, {0}.
  const TensorList parameters_ = {
      Parameter(DType::kFloat32, {1}), Parameter(DType::kFloat32, {5, 5}),
      Parameter(DType::kFloat64, {1}), Parameter(DType::kFloat32, {2, 3}),
      Parameter(DType::kFloat32, {4})};
  std::vector<std::string> launched_;
  const std::unique_ptr<Bucketer> bucketer_ =
      Bucketer::Create(parameters_,
                       [this](GradBucket& bucket) {
                         launched_.push_back(bucket.name());
                         return Done(bucket.buffer());
                       },
                       {.bucket_bytes = 40})
          .value();

  absl::Status RunStep() {
    for (size_t i = 0; i < parameters_.size(); ++i)
      EXPECT_OK(bucketer_->MarkReady(i));
    return bucketer_->Finish();
  }
};

TEST_F(BucketerTest, HookThatCallsTheBucketerGetsAnErrorAndDoesNotHang) {
  bucketer_->SetHook([this](GradBucket& bucket) {
    EXPECT_TRUE(absl::IsFailedPrecondition(bucketer_->MarkReady(0)));
    EXPECT_TRUE(absl::IsFailedPrecondition(bucketer_->Finish()));
    EXPECT_FALSE(bucketer_->sparse_gradient(0).has_value());
    return Done(bucket.buffer());
  });
  EXPECT_OK(RunStep());
}

TEST_F(BucketerTest, FillsSharedBucketsBackwardsBySizeAndDtype) {
  const std::vector<GradBucket>& buckets = bucketer_->buckets();
  ASSERT_EQ(buckets.size(), 4);
  EXPECT_THAT(buckets[0].offsets(), ElementsAre(0, 4));
  EXPECT_THAT(buckets[0].lengths(), ElementsAre(4, 6));
  EXPECT_THAT(buckets[0].sizes(), ElementsAre(Shape{4}, Shape{2, 3}));
  EXPECT_EQ(buckets[0].parameters().size(), 2);
  EXPECT_EQ(buckets[0].gradients()[1].data(), buckets[0].buffer().data() + 16);
  EXPECT_EQ(bucketer_->gradient(3).data(), buckets[0].gradients()[1].data());
  EXPECT_EQ(buckets[1].buffer().dtype(), DType::kFloat64);
  EXPECT_EQ(buckets[2].buffer().count(), 25);
  for (size_t i = 0; i < 4; ++i) {
    EXPECT_EQ(buckets[i].index(), i);
    EXPECT_EQ(buckets[i].bucket_count(), 4);
    EXPECT_EQ(buckets[i].is_last(), i == 3);
    EXPECT_FALSE(buckets[i].sparse_gradient_indices().has_value());
    EXPECT_NE(SharedBuffer::Holding(buckets[i].buffer()), nullptr);
  }
}

TEST_F(BucketerTest, LaunchesInOneOrderAndAsEarlyAsThatAllows) {
  std::vector<size_t> order = {0, 1, 2, 3, 4};
  int step = 0;
  do {
    launched_.clear();
    std::vector<bool> ready(5);
    for (const size_t parameter : order) {
      ASSERT_OK(bucketer_->MarkReady(parameter));
      ready[parameter] = true;
      const auto from_the_end =
          std::find(ready.rbegin(), ready.rend(), false) - ready.rbegin();
      ASSERT_EQ(std::ssize(launched_), std::max<int64_t>(from_the_end - 1, 0));
    }
    for (int i = 0; i < 4; ++i)
      EXPECT_EQ(launched_[i], absl::StrCat("step ", step, ", bucket ", i));
    ASSERT_OK(bucketer_->Finish());
    ++step;
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST_F(BucketerTest, ResultInOtherMemoryIsCopiedBack) {
  std::vector<float> result(10);
  std::iota(result.begin(), result.end(), 0);
  bucketer_->SetHook([&](GradBucket& bucket) {
    EXPECT_THAT(bucket.set_buffer(Tensor::Of(memory_)),
                Says("contiguous elements"));
    if (bucket.index() == 0) {
      EXPECT_OK(bucket.set_buffer(Tensor::Of(result)));
    }
    return Done(bucket.buffer());
  });
  ASSERT_OK(RunStep());
  EXPECT_THAT(bucketer_->gradient(3).values<float>(),
              ElementsAre(4, 5, 6, 7, 8, 9));
}

TEST_F(BucketerTest, HooksWorksHaveThePlaceOfMarkReady) {
  bucketer_->SetHook([](GradBucket& bucket) {
    EXPECT_EQ(CallContext::Current().At(CallSite::Current()).call_site(),
              "trainer.cc:9");
    return Done(bucket.buffer());
  });
  for (size_t i = 0; i < parameters_.size(); ++i)
    ASSERT_OK(bucketer_->MarkReady(i, {"trainer.cc", 9}));
  EXPECT_OK(bucketer_->Finish());
}

TEST_F(BucketerTest, MistakesAreErrors) {
  bucketer_->SetHook(
      [](GradBucket&) -> Work { throw std::runtime_error("boom"); });
  EXPECT_THAT(RunStep(), Says("the bucket hook threw: boom"));
  bucketer_->SetHook([&](GradBucket&) { return Done(Tensor::Of(memory_)); });
  EXPECT_THAT(RunStep(), Says("step 1, bucket 0 is not a float32[10]"));
  ASSERT_OK(bucketer_->MarkReady(0));
  EXPECT_THAT(bucketer_->MarkReady(0), Says("twice"));
  EXPECT_THAT(bucketer_->MarkReady(5), Says("parameter 5"));
  EXPECT_THAT(bucketer_->Finish(), Says("parameter 1 is not marked ready"));
}

}  // namespace
}  // namespace muster
