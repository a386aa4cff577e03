// A fuzz target as a quick test.

#include <random>

#include "gtest/gtest.h"
#include "tests/fuzz/target.h"

namespace muster {
namespace {

TEST(FuzzTargetTest, TakesItsSeedsAndSurvivesTheirMutations) {
  std::mt19937 random(11);
  int refused = 0;
  for (int number = 0; const std::string& seed : Seeds()) {
    EXPECT_TRUE(Decode(seed)) << "seed " << number++;
    for (int trial = 0; trial < 300; ++trial) {
      std::string bytes = seed;
      for (int hits = 1 + trial % 3; hits > 0; --hits)
        bytes[random() % bytes.size()] =
            static_cast<char>(random() % 2 == 0 ? random() : random() % 4);
      if (trial % 10 == 0) bytes.resize(random() % bytes.size());
      refused += Decode(bytes) ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 300);
}

}  // namespace
}  // namespace muster
