#include <deque>
#include <random>

#include "core/dispatch/dispatcher.h"
#include "core/shm/descriptor.h"
#include "core/shm/ring.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

TEST(RingTest, RecordsOfAnyLengthArriveWholeAndAStalledWriterIsTold) {
  const auto ring = std::make_unique<Ring>();
  RingWriter writer(*ring);
  RingReader reader(*ring);
  std::mt19937 random(3);
  std::deque<std::string> sent;
  for (int turn = 0; turn < 3000 || !sent.empty(); ++turn) {
    if (turn < 3000 && random() % 2 == 0) {
      writer.Add(
          9, sent.emplace_back(absl::StrCat(
                 turn,
                 std::string(
                     random() % (turn % 16 == 0 ? 3 * Ring::kBytes : 100), 'x'),
                 turn)));
    }
    writer.Flush();
    if (random() % 3 == 0) continue;
    ASSERT_OK(reader.Fill());
    const bool stalled = reader.TakeStalled();
    ASSERT_TRUE(stalled || !writer.has_backlog());
    while (const std::optional<Record> record =
               reader.Next(4 * Ring::kBytes).value()) {
      ASSERT_EQ(record->type, 9);
      ASSERT_TRUE(record->body == sent.front());
      sent.pop_front();
    }
  }
}

std::string SampleDescriptor() {
  const Call call = {Dispatcher::Global().Find("reduce").value(),
                     {{.dtype = DType::kBFloat16, .shape = {3, 0, 2}}},
                     {1},
                     {1, FloatScalar(1), 2, 0},
                     "name",
                     absl::Seconds(3)};
  std::string bytes;
  EncodeDescriptor(42, call, {{7, 64}},
                   {{{"k", "v"}}, std::string(32, 'a'), "train.cc", 88}, bytes);
  return bytes;
}

TEST(DescriptorTest, SurvivesTheRing) {
  const Descriptor descriptor = DecodeDescriptor(SampleDescriptor()).value();
  EXPECT_EQ(descriptor.work_id, 42);
  EXPECT_EQ(descriptor.call.op->name, "reduce");
  EXPECT_EQ(descriptor.call.operands[0].dtype, DType::kBFloat16);
  EXPECT_THAT(descriptor.call.operands[0].shape, ElementsAre(3, 0, 2));
  EXPECT_THAT(descriptor.call.scalars, ElementsAre(1, FloatScalar(1), 2, 0));
  EXPECT_EQ(descriptor.call.name, "name");
  EXPECT_EQ(descriptor.call.timeout, absl::Seconds(3));
  EXPECT_EQ(descriptor.placements[0].offset, 64);
  EXPECT_EQ(descriptor.context.call_site(), "train.cc:88");
  EXPECT_THAT(descriptor.context.labels, ElementsAre(testing::Pair("k", "v")));
}

TEST(DescriptorTest, DamageIsRefusedOrLeavesAValidCall) {
  const std::string good = SampleDescriptor();
  for (size_t length = 0; length < good.size(); ++length)
    EXPECT_FALSE(DecodeDescriptor(good.substr(0, length)).ok());
  std::mt19937 random(5);
  int refused = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    std::string bytes = good;
    for (int hits = 1 + trial % 3; hits > 0; --hits)
      bytes[random() % bytes.size()] = static_cast<char>(random());
    absl::StatusOr<Descriptor> descriptor = DecodeDescriptor(bytes);
    if (!descriptor.ok() || !descriptor->call.Bind(0, 4).ok()) {
      ++refused;
      continue;
    }
    ASSERT_EQ(descriptor->placements.size(), descriptor->call.operands.size());
    ASSERT_LE(descriptor->call.bytes(), kMaxTensorBytes);
    ASSERT_THAT(descriptor->call.scalars[2],
                AllOf(testing::Ge(0), testing::Lt(4)));
  }
  EXPECT_GT(refused, 10'000);
}

}  // namespace
}  // namespace muster
