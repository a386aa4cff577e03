#include <array>
#include <random>

#include "client/cpp/works/memory_order.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

// A work that reads or writes the bytes from `first` up to `end`.
struct RangeUser : MemoryOrder::User {
  RangeUser(std::byte* memory, int first, int end, bool writes)
      : first(first), end(end), writes(writes) {
    AddUse(Tensor(memory + first, DType::kUInt8, {end - first}), !writes,
           writes);
  }
  void OnTurn() override { has_turn = true; }
  void OnInputFailed(absl::string_view why) override {
    failure = std::string(why);
  }
  bool ConflictsWith(const RangeUser& other) const {
    return (writes || other.writes) && first < other.end && other.first < end;
  }

  const int first;
  const int end;
  const bool writes;
  bool has_turn = false;
  std::string failure;
};

TEST(MemoryOrderTest, WorkHasItsTurnExactlyWhenNoEarlierWorkConflicts) {
  std::array<std::byte, 96> memory;
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const auto pick = [&](size_t count) {
      return static_cast<int>(random() % count);
    };
    MemoryOrder order;
    std::vector<std::shared_ptr<RangeUser>> pending;
    for (int step = 0; step < 100 || !pending.empty(); ++step) {
      if (step < 100 && (pending.empty() || pick(2) == 0)) {
        const int first = pick(64);
        const auto& user = pending.emplace_back(std::make_shared<RangeUser>(
            memory.data(), first, first + 1 + pick(32), pick(2) == 0));
        user->has_turn = order.Enter(user);
      } else if (const auto user = pending.begin() + pick(pending.size());
                 (*user)->has_turn) {
        order.Release(**user);
        pending.erase(user);
      }
      for (auto user = pending.begin(); user != pending.end(); ++user)
        ASSERT_EQ((*user)->has_turn,
                  std::none_of(pending.begin(), user,
                               [&](const auto& earlier) {
                                 return earlier->ConflictsWith(**user);
                               }))
            << "seed " << seed << ", step " << step;
    }
  }
}

TEST(MemoryOrderTest, FailureSpreadsToReadersOfTheOutputButNotToWriters) {
  std::array<std::byte, 8> memory;
  MemoryOrder order;
  const auto failing = std::make_shared<RangeUser>(memory.data(), 0, 8, true);
  const auto reader = std::make_shared<RangeUser>(memory.data(), 0, 4, false);
  const auto writer = std::make_shared<RangeUser>(memory.data(), 4, 8, true);
  EXPECT_TRUE(order.Enter(failing));
  EXPECT_FALSE(order.Enter(reader));
  EXPECT_FALSE(order.Enter(writer));
  order.Fail({failing.get()}, "it timed out");
  EXPECT_EQ(reader->failure, "it timed out");
  EXPECT_FALSE(reader->has_turn);
  EXPECT_TRUE(writer->has_turn);
}

}  // namespace
}  // namespace muster
