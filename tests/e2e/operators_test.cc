// Every operator against the reference, in real processes on many layouts.

#include <algorithm>
#include <cstring>
#include <optional>
#include <random>

#include "tests/support/ranks.h"
#include "tests/support/reference.h"

namespace muster {
namespace {

using reference::Bits;

// Tensors repeat a pattern of this prime length.
constexpr int kPeriod = 61;
constexpr char kGap = 0x5a;

enum class Memory { kHeap, kShared, kStrided };

// A tensor with guard bytes around it and, if strided, between its elements.
class Guarded {
 public:
  Guarded(DType dtype, const std::string& bytes, Memory memory)
      : size_(SizeOf(dtype)), stride_(memory == Memory::kStrided ? 2 : 1) {
    const int64_t count = std::ssize(bytes) / size_;
    heap_.assign((count * stride_ + 2) * size_, kGap);
    base_ = heap_.data();
    std::shared_ptr<void> owner;
    if (memory == Memory::kShared) {
      const Tensor shared = AllocateShared(dtype, {count + 2}).value();
      base_ =
          static_cast<char*>(std::memset(shared.data(), kGap, heap_.size()));
      owner = shared.owner();
    }
    tensor = Tensor(base_ + size_, dtype, {count}, {stride_}, owner);
    Spread(bytes, base_);
  }

  bool Holds(const std::string& bytes) const {
    std::string expected(heap_.size(), kGap);
    Spread(bytes, expected.data());
    return std::memcmp(expected.data(), base_, expected.size()) == 0;
  }

  Tensor tensor;

 private:
  void Spread(const std::string& bytes, char* base) const {
    const size_t run = stride_ == 1 ? bytes.size() : size_;
    for (size_t at = 0; at < bytes.size(); at += run)
      std::memcpy(base + size_ + at * stride_, &bytes[at], run);
  }

  int64_t size_;
  int64_t stride_;
  std::vector<char> heap_;
  char* base_;
};

enum class Op { kAllReduce, kReduce, kBroadcast, kAllGather };

struct Case {
  Op op;
  DType dtype;
  ReduceOp reduce_op;
  int64_t count;
  uint64_t seed;
};

void Check(const Group& group, const Case& test) {
  SCOPED_TRACE(testing::Message()
               << "operator " << static_cast<int>(test.op) << " "
               << NameOf(test.reduce_op) << " " << NameOf(test.dtype) << "["
               << test.count << "] seed " << test.seed);
  std::mt19937_64 random(test.seed);
  const int each = test.op == Op::kAllGather || random() % 4 != 0 ? 1 : 2;
  const int root_rank = static_cast<int>(random() % group.size());
  const int root_tensor = static_cast<int>(random() % each);
  std::vector<std::vector<Bits>> patterns(static_cast<size_t>(group.size()) *
                                          each);
  std::vector<Bits> reduced;
  for (int i = 0; i < std::clamp<int64_t>(test.count, 1, kPeriod); ++i) {
    std::vector<Bits> column;
    for (std::vector<Bits>& pattern : patterns)
      column.push_back(pattern.emplace_back(
          reference::Draw(test.dtype, test.reduce_op, random)));
    reduced.push_back(reference::Reduce(test.dtype, test.reduce_op, column));
  }
  const auto bytes = [&](const std::vector<Bits>& pattern) {
    return reference::Repeat(test.dtype, pattern, test.count);
  };

  // Each rank has its own mix of memory.
  random.seed(test.seed + group.rank() + 1);
  std::vector<Guarded> mine;
  TensorList tensors;
  const auto add = [&](const std::vector<Bits>& pattern) {
    return mine
        .emplace_back(test.dtype, bytes(pattern),
                      static_cast<Memory>(random() % 7 / 3))
        .tensor;
  };
  std::vector<std::vector<Bits>> expected;
  for (int i = 0; i < each; ++i)
    tensors.push_back(
        add(expected.emplace_back(patterns[group.rank() * each + i])));

  if (test.op == Op::kAllReduce) {
    ASSERT_OK(group.AllReduce(tensors, {.reduce_op = test.reduce_op}));
    expected.assign(each, reduced);
  } else if (test.op == Op::kReduce) {
    ASSERT_OK(group.Reduce(tensors, {.reduce_op = test.reduce_op,
                                     .root_rank = root_rank,
                                     .root_tensor = root_tensor}));
    if (group.rank() == root_rank) expected[root_tensor] = reduced;
  } else if (test.op == Op::kBroadcast) {
    ASSERT_OK(group.Broadcast(
        tensors, {.root_rank = root_rank, .root_tensor = root_tensor}));
    expected.assign(each, patterns[root_rank * each + root_tensor]);
  } else {
    TensorList outputs;
    for (int rank = 0; rank < group.size(); ++rank) outputs.push_back(add({0}));
    ASSERT_OK(group.AllGather(outputs, tensors[0]));
    expected.insert(expected.end(), patterns.begin(), patterns.end());
  }
  for (size_t i = 0; i < mine.size(); ++i)
    EXPECT_TRUE(mine[i].Holds(bytes(expected[i]))) << "tensor " << i;
}

constexpr Op kOps[] = {Op::kAllReduce, Op::kReduce, Op::kBroadcast,
                       Op::kAllGather};

class OperatorsTest : public testing::TestWithParam<const char*> {};

TEST_P(OperatorsTest, EveryDtypeAndReduceOpIsExact) {
  RunGroup(GetParam(), [](const Group& group) {
    uint64_t seed = 0;
    for (const auto& [dtype, reduce_op] : reference::AllReductions()) {
      for (const Op op : kOps) {
        if (op >= Op::kBroadcast && reduce_op != ReduceOp::kMin) continue;
        // The first rides in the envelope, and the second goes through Gloo.
        for (const int64_t bytes : {264, 70'008})
          Check(group, {op, dtype, reduce_op, bytes / SizeOf(dtype), ++seed});
      }
    }
  });
}

TEST_P(OperatorsTest, RandomCallsOfAllSizesAreExact) {
  RunGroup(GetParam(), [](const Group& group) {
    std::mt19937_64 random(group.size());
    const auto reductions = reference::AllReductions();
    for (const int64_t bytes :
         {0, 8, 100, 5'000, 30'000, 130'000, 600'000, 2 << 20, 4'700'000}) {
      for (const Op op : kOps) {
        const auto [dtype, reduce_op] =
            reductions[random() % reductions.size()];
        Check(group, {op, dtype, reduce_op,
                      bytes / SizeOf(dtype) +
                          (bytes > 8 ? static_cast<int64_t>(random() % 3) : 0),
                      random()});
      }
    }
    Check(group, {Op::kAllReduce, DType::kFloat16, ReduceOp::kAvg, 2'500'001,
                  random()});
  });
}

TEST_P(OperatorsTest, BarrierWaitsForTheLastRank) {
  Latch waiting;
  RunGroup(GetParam(), [&](const Group& group) {
    if (group.rank() == group.size() - 1) {
      waiting.Await(group.size() - 1);
      EXPECT_OK(group.Barrier());
      return;
    }
    const Work barrier = group.Barrier();
    EXPECT_THAT(
        barrier.Wait(absl::Milliseconds(30)),
        FailsWith(Code::kDeadlineExceeded, "barrier #0 is still pending"));
    waiting.Arrive();
    EXPECT_OK(barrier);
  });
}

// Sums of such values do depend on the order of operands.
TEST_P(OperatorsTest, BitsAreTheSameOnAllRanksAndForAllMemory) {
  RunGroup(GetParam(), [](const Group& group) {
    for (const int64_t count : {100, 50'000, 1'200'000}) {
      std::mt19937_64 random(group.rank());
      std::vector<Bits> pattern(kPeriod);
      for (Bits& bits : pattern)
        bits = reference::Encode(
            DType::kFloat32, std::normal_distribution<double>(0, 1e3)(random));
      const std::string input =
          reference::Repeat(DType::kFloat32, pattern, count);
      std::string first(input.size(), '\0');
      for (int round = 0; round < 3; ++round) {
        const Guarded values(DType::kFloat32, input,
                             static_cast<Memory>((round + group.rank()) % 3));
        ASSERT_OK(group.AllReduce(values.tensor));
        if (round == 0) {
          values.tensor.Pack(0, count,
                             reinterpret_cast<std::byte*>(first.data()));
          ASSERT_OK(
              group.Broadcast(Tensor(first.data(), DType::kFloat32, {count})));
        }
        EXPECT_TRUE(values.Holds(first))
            << count << " elements, round " << round;
      }
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Layouts, OperatorsTest,
                         testing::Values("0", "00", "01", "000", "001", "012",
                                         "0000", "0011", "0101", "0111",
                                         "00000", "01120", "01234"),
                         [](const auto& info) {
                           return std::string(info.param);
                         });

}  // namespace
}  // namespace muster
