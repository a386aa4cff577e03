// Inputs on which other libraries have given wrong values.

#include <cmath>
#include <cstring>
#include <numeric>

#include "core/runtime/bulk_copy.h"
#include "tests/support/guarded_tensor.h"
#include "tests/support/ranks.h"
#include "tests/support/reference.h"

namespace muster {
namespace {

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

TEST(ValuesTest, ScatterTakesAndFillsColumns) {
  OnLayouts(2, [](const Group& group) {
    std::vector<int> source(12);
    std::iota(source.begin(), source.end(), 0);
    std::vector<int> matrix(12, -1);
    const auto column = [](std::vector<int>& of, int index) {
      return Tensor(&of[index], DType::kInt32, {3}, {4});
    };
    ASSERT_OK(group.Scatter(column(matrix, 1),
                            {column(source, 0), column(source, 3)}));
    const int first = 3 * group.rank();
    EXPECT_THAT(matrix, ElementsAre(-1, first, -1, -1, -1, first + 4, -1, -1,
                                    -1, first + 8, -1, -1));
  });
}

TEST(ValuesTest, OneTensorStandsForItsEqualOrUnequalParts) {
  OnLayouts(2, [](const Group& group) {
    const int r = group.rank();
    std::vector<int> input = {10 * r, 10 * r + 1, 10 * r + 2, 10 * r + 3};
    std::vector<int> output(4);
    ASSERT_OK(group.AllToAll(Tensor::Of(output), Tensor::Of(input)));
    EXPECT_THAT(output, ElementsAre(2 * r, 2 * r + 1, 10 + 2 * r, 11 + 2 * r));

    output.resize(2 + 4 * r);
    ASSERT_OK(group.AllToAll(Tensor::Of(output),
                             SplitRows(Tensor::Of(input), {1, 3})));
    EXPECT_EQ(output,
              (r == 0 ? std::vector{0, 10} : std::vector{1, 2, 3, 11, 12, 13}));

    // In place, into the rank's own part.
    ASSERT_OK(group.ReduceScatter(Tensor::Of(input).Rows(int64_t{2} * r, 2),
                                  Tensor::Of(input)));
    EXPECT_EQ(input, (r == 0 ? std::vector{10, 12, 2, 3}
                             : std::vector{10, 11, 14, 16}));
  });
}

TEST(ValuesTest, Float8SumRoundsOnceAndOverflowsToWhatItsFormatHas) {
  OnLayouts(3, [](const Group& group) {
    // 16 + 1 + 1 and 448 + 448 + 448; 8 + 1 + 1 and three times 57344.
    uint8_t e4m3[] = {static_cast<uint8_t>(group.rank() == 0 ? 0x58 : 0x38),
                      0x7e};
    uint8_t e5m2[] = {static_cast<uint8_t>(group.rank() == 0 ? 0x48 : 0x3c),
                      0x7b};
    ASSERT_OK(
        group.AllReduceCoalesced({Tensor(e4m3, DType::kFloat8E4M3, {2}),
                                  Tensor(e5m2, DType::kFloat8E5M2, {2})}));
    EXPECT_THAT(e4m3, ElementsAre(0x59, 0x7f));
    EXPECT_THAT(e5m2, ElementsAre(0x49, 0x7c));
  });
}

TEST(ValuesTest, TensorOfMoreThan4GiBIsReducedAndSent) {
  constexpr int64_t kRow = 1'000'003;
  constexpr int64_t kRows = 4300;
  RunGroup("01", [](const Group& group) {
    ASSERT_OK(group.SetTimeout(absl::Minutes(4)));
    std::vector<uint8_t> row(kRow);
    std::iota(row.begin(), row.end(), 0);
    const Tensor repeated(row.data(), DType::kUInt8, {kRows, kRow}, {0, 1});
    if (group.rank() == 1) {
      EXPECT_OK(group.Reduce(repeated));
      EXPECT_OK(group.Send(repeated, 0));
      return;
    }
    const Tensor whole = AllocateHeap(DType::kUInt8, {kRows, kRow}).value();
    ASSERT_GT(whole.bytes(), int64_t{1} << 32);
    for (int64_t i = 0; i < kRows; ++i)
      std::memset(whole.data() + i * kRow, static_cast<int>(i), kRow);
    // Row i plus i is the row from element i on, since a byte wraps.
    std::vector<uint8_t> ramp(kRow + 256);
    std::iota(ramp.begin(), ramp.end(), 0);
    ASSERT_OK(group.Reduce(whole));
    for (int64_t i = 0; i < kRows; ++i)
      ASSERT_EQ(std::memcmp(whole.data() + i * kRow, &ramp[i % 256], kRow), 0)
          << i;
    ASSERT_OK(group.Recv(whole, 1));
    for (int64_t i = 0; i < kRows; ++i)
      ASSERT_EQ(std::memcmp(whole.data() + i * kRow, row.data(), kRow), 0) << i;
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

TEST(ValuesTest, OwnPartOfALargeExchangeArrivesBetweenAnyKindsOfMemory) {
  RunGroup("00", [](const Group& group) {
    constexpr Memory kKinds[] = {Memory::kHeap, Memory::kShared,
                                 Memory::kStrided};
    std::mt19937_64 random(group.rank());
    // Rank 1's own part is the shortest, and ends in an earlier slice.
    const auto rows = [](int from, int to) { return 500 - 200 * (from + to); };
    const auto part = [&](int from, int to) {
      std::vector<int64_t> values(int64_t{401} * rows(from, to));
      std::iota(values.begin(), values.end(), 1'000'000 * (2 * from + to));
      return std::string(reinterpret_cast<const char*>(values.data()),
                         sizeof(int64_t) * values.size());
    };
    for (const Memory read : kKinds) {
      for (const Memory written : kKinds) {
        std::vector<GuardedTensor> inputs;
        std::vector<GuardedTensor> outputs;
        for (const int peer : {0, 1}) {
          const Shape shape = {rows(group.rank(), peer), 401};
          const std::string sent = part(group.rank(), peer);
          inputs.emplace_back(DType::kInt64, shape, sent, read, random);
          outputs.emplace_back(DType::kInt64, shape,
                               std::string(sent.size(), '-'), written, random);
        }
        ASSERT_OK(group.AllToAll({outputs[0].tensor(), outputs[1].tensor()},
                                 {inputs[0].tensor(), inputs[1].tensor()}));
        for (const int peer : {0, 1}) {
          EXPECT_TRUE(inputs[peer].Holds(part(group.rank(), peer)));
          EXPECT_TRUE(outputs[peer].Holds(part(peer, group.rank())));
        }
      }
    }
  });
}

TEST(ValuesTest, ExchangeThatOutgrowsTheCacheIsExactOffAnyLine) {
  RunGroup("00", [](const Group& group) {
    // Each of the four tensors has two such parts.
    constexpr int64_t kPart = kUncachedBytes / 8 / 4 + 3;
    const auto allocate = [] {
      return AllocateShared(DType::kInt32, {2 * kPart + 2}).value();
    };
    const Tensor input = allocate().View(0, {2 * kPart});
    const Tensor output = allocate();
    std::iota(input.values<int>().begin(), input.values<int>().end(),
              2 * kPart * group.rank());
    std::ranges::fill(output.values<int>(), -1);
    ASSERT_OK(group.AllToAll(output.View(1, {2 * kPart}), input));
    std::vector<int> expected(2 * kPart + 2, -1);
    for (const int peer : {0, 1})
      std::iota(&expected[1 + peer * kPart], &expected[1 + (peer + 1) * kPart],
                (2 * peer + group.rank()) * kPart);
    EXPECT_TRUE(output.values<int>() == absl::MakeSpan(expected));
  });
}

TEST(ValuesTest, PartsThatBeginAtOneAddressEachArriveWhole) {
  RunGroup("00", [](const Group& group) {
    constexpr int64_t kCount = 100'000;
    const Tensor input = AllocateShared(DType::kInt32, {kCount}).value();
    std::iota(input.values<int>().begin(), input.values<int>().end(),
              kCount * group.rank());
    // Rank 0 gets the first element, and rank 1 all.
    const int64_t count = group.rank() == 0 ? 1 : kCount;
    std::vector<int> got[] = {std::vector<int>(count), std::vector<int>(count)};
    ASSERT_OK(group.AllToAll({Tensor::Of(got[0]), Tensor::Of(got[1])},
                             {input.View(0, {1}), input}));
    for (const int peer : {0, 1}) {
      std::vector<int> expected(count);
      std::iota(expected.begin(), expected.end(), kCount * peer);
      EXPECT_TRUE(got[peer] == expected) << peer;
    }
  });
}

TEST(ValuesTest, InputIsReadBeforeTheNextWorkWritesItInPlace) {
  RunGroup("00", [](const Group& group) {
    constexpr int64_t kCount = 300'000;
    const Tensor shared = AllocateShared(DType::kInt32, {2 * kCount}).value();
    // Backwards, so that its end is what an allreduce writes first.
    const Tensor evens(&shared.values<int>()[2 * kCount - 2], DType::kInt32,
                       {kCount}, {-2});
    for (int round = 1; round <= 5; ++round) {
      std::ranges::fill(shared.values<int>(), round);
      std::vector<int> gathered(2 * kCount);
      const Work read = group.AllGather(Tensor::Of(gathered), evens);
      ASSERT_OK(group.AllReduce(shared));
      ASSERT_OK(read);
      ASSERT_EQ(std::ranges::count(gathered, round), 2 * kCount);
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
