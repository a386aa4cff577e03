// Calls that do not fit each other, or have no meaning.

#include <complex>

#include "tests/support/ranks.h"

namespace muster {
namespace {

TEST(MistakesTest, AllToAllThatSendsMoreThanExpectedNamesThePair) {
  for (const int64_t count : {3, 400'000}) {
    OnLayouts(3, [&](const Group& group) {
      const std::vector<float> input(3 * count + 1, 1);
      const Tensor output =
          AllocateShared(DType::kFloat32, {3 * count}).value();
      const Tensor whole = Tensor::Of(input);
      const TensorList parts = {
          whole.Rows(0, count), whole.Rows(count, count),
          whole.Rows(2 * count, count + (group.rank() == 1 ? 1 : 0))};
      EXPECT_THAT(
          group.AllToAll(output, parts),
          AllOf(Blames("ranks 1, 2"),
                FailsWith(Code::kFailedPrecondition,
                          absl::StrCat("sends float32[", count + 1,
                                       "] to rank 2, which expects float32[",
                                       count, "]"))));
      EXPECT_EQ(std::ranges::count(output.values<float>(), 0), 3 * count);
    });
  }
}

TEST(MistakesTest, RankWhoseSizeFitsNobodyIsAloneAtFault) {
  OnLayouts(4, [](const Group& group) {
    const std::vector<int> input(group.rank() == 2 ? 5 : 4);
    std::vector<int> output(4 * input.size());
    EXPECT_THAT(group.AllGather(Tensor::Of(output), Tensor::Of(input)),
                Blames("rank 2"));
  });
}

TEST(MistakesTest, OneRankAllReducesWhileTheRestAllGather) {
  OnLayouts(3, [](const Group& group) {
    ExpectGoodAllReduce(group);
    std::vector<int> values(4);
    EXPECT_THAT(
        group.rank() == 1 ? group.AllReduce(Tensor::Of(values))
                          : group.AllGather({}, Tensor::Of(values)),
        AllOf(Blames("rank 1"), Says(" #1 in group"),
              Says("allreduce(sum, int32[4])"), Says("allgather(int32[4])")));
  });
}

TEST(MistakesTest, BroadcastOfFloatsIntoAsManyBytesOfIntegers) {
  OnLayouts(2, [](const Group& group) {
    std::vector<float> floats(4, 1);
    std::vector<int64_t> integers(2, 7);
    EXPECT_THAT(
        group.Broadcast(group.rank() == 0 ? Tensor::Of(floats)
                                          : Tensor::Of(integers)),
        AllOf(Blames("ranks 0, 1"), Says("float32[4]"), Says("int64[2]")));
    EXPECT_THAT(integers, Each(7));
  });
}

TEST(MistakesTest, ScatterIntoAnotherDtypeAndDifferentFactors) {
  OnLayouts(3, [](const Group& group) {
    std::vector<float> parts(3);
    float value = 0;
    EXPECT_THAT(
        group.Scatter(
            Tensor(&value, group.rank() == 2 ? DType::kInt32 : DType::kFloat32,
                   {1}),
            Tensor::Of(parts)),
        AllOf(Blames("ranks 0, 2"), Says("expects int32[1]")));
  });
  OnLayouts(3, [](const Group& group) {
    std::vector<float> values(3);
    EXPECT_THAT(group.AllReduce(Tensor::Of(values),
                                {.reduce_op = ReduceOp::kPremulSum,
                                 .factor = group.rank() == 0 ? 0.25 : 0.5}),
                AllOf(Blames("rank 0"), Says("factor 0.25")));
  });
}

TEST(MistakesTest, WhatHasNoMeaningIsRefusedByNameAndLeavesTheGroupUsable) {
  OnLayouts(2, [](const Group& group) {
    std::vector<int> integers(4);
    std::vector<float> floats(4);
    std::vector<std::complex<float>> complex(4);
    const Tensor ints = Tensor::Of(integers);
    const Tensor reals = Tensor::Of(floats);
    const Tensor evens(integers.data(), DType::kInt32, {2}, {2});
    const std::vector<std::pair<Work, const char*>> refusals = {
        {group.AllReduce(Tensor::Of(complex), {.reduce_op = ReduceOp::kMax}),
         "reduce op max has no meaning for complex64"},
        {group.AllReduce(ints, {.reduce_op = ReduceOp::kPremulSum}),
         "reduce op premul_sum has no meaning for int32"},
        {group.AllReduceCoalesced(
             {reals, Tensor(integers.data(), DType::kBool, {4})},
             {.reduce_op = ReduceOp::kAvg}),
         "reduce op avg has no meaning for bool"},
        {group.ReduceScatter({}, Tensor(floats.data(), DType::kFloat8E5M2, {2}),
                             {.reduce_op = ReduceOp::kBitOr}),
         "bor has no meaning for float8_e5m2"},
        {group.AllReduce(reals, {.factor = 2}),
         "a factor has no meaning for reduce op sum"},
        {group.AllReduce(reals,
                         {.reduce_op = ReduceOp::kPremulSum, .factor = NAN}),
         "factor is not finite"},
        {group.AllReduce(ints, {.wire_dtype = DType::kFloat16}),
         "wire_dtype float16 has no meaning for int32"},
        {group.SparseAllReduce({Tensor(nullptr, DType::kInt64, {0}),
                                Tensor(nullptr, DType::kFloat32, {0}),
                                {5}},
                               {.reduce_op = ReduceOp::kMin}),
         "min has no meaning for a sparse tensor"},
        {group.Gather({}, ints, {.root_rank = 2}),
         "root_rank is 2, but the group has ranks 0 to 1"},
        {group.Send(ints, -1), "destination_rank is -1"},
        {group.Recv(ints, 2), "source_rank is 2"},
        {group.AllToAll({}, {ints, ints, ints}),
         "inputs has 3 tensors, but must have 2"},
        {group.AllToAll({}, SplitRows(ints, {1, 2})),
         "the parts cover only 3 rows of int32[4]"},
        {group.AllToAll(ints, ints), "overlap"},
        {group.AllGather(ints, ints.Rows(2 - 2 * group.rank(), 2)), "overlap"},
        {group.AllReduceCoalesced({ints, ints}), "overlap"},
        {group.AllGather({evens, evens},
                         Tensor(floats.data(), DType::kInt32, {2})),
         "overlap"},
        {group.CallBoxed("allredcue", ints),
         "operator \"allredcue\" is unknown"},
        {group.CallBoxed("topk", reals, {.arguments = {{"K", 1}}}),
         "argument \"K\" is not a numeric parameter of topk("},
        {group.CallBoxed("topk", reals, {.arguments = {{"k", 1.5}}}),
         "k is 1.5"},
        {group.CallBoxed("barrier", {}, {.reduce_op = ReduceOp::kSum}),
         "barrier takes no reduce_op"},
    };
    for (const auto& [work, words] : refusals)
      EXPECT_THAT(work, FailsWith(Code::kInvalidArgument, words));
    const Work barrier = group.Barrier();
    EXPECT_OK(barrier);
    EXPECT_EQ(barrier.sequence_number(), 0);
  });
}

}  // namespace
}  // namespace muster
