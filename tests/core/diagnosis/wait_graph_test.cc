#include "core/diagnosis/model/wait_graph.h"

#include <random>

#include "tests/support/matchers.h"

namespace muster {
namespace {

Wait MakeWait(std::vector<int> waiters, std::vector<int> awaited) {
  return {.waiters = std::move(waiters), .awaited = std::move(awaited)};
}

TEST(WaitGraphTest, RootsAreThoseOfTheTransitiveClosure) {
  std::mt19937 random(7);
  for (int trial = 0; trial < 3000; ++trial) {
    const int size = 1 + static_cast<int>(random() % 9);
    std::vector<Wait> waits;
    std::vector<std::vector<bool>> reaches(size, std::vector<bool>(size));
    for (size_t count = random() % 12; waits.size() < count;) {
      const Wait& wait =
          waits.emplace_back(MakeWait({static_cast<int>(random() % size)},
                                      {static_cast<int>(random() % size),
                                       static_cast<int>(random() % size)}));
      for (const int awaited : wait.awaited)
        reaches[wait.waiters[0]][awaited] = true;
    }
    for (int via = 0; via < size; ++via) {
      for (int from = 0; from < size; ++from) {
        for (int to = 0; to < size; ++to)
          reaches[from][to] =
              reaches[from][to] || (reaches[from][via] && reaches[via][to]);
      }
    }
    std::vector<int> absent;
    std::vector<int> deadlocked;
    for (int process = 0; process < size; ++process) {
      bool is_root = process == 0 || reaches[0][process];
      for (int other = 0; other < size; ++other)
        is_root =
            is_root && (!reaches[process][other] || reaches[other][process]);
      if (is_root)
        (reaches[process][process] ? deadlocked : absent).push_back(process);
    }
    const WaitGraph graph(size, waits);
    const WaitGraph::Roots roots = graph.RootsOf({0});
    ASSERT_EQ(roots.absent, absent) << "trial " << trial;
    ASSERT_EQ(roots.deadlocked, deadlocked) << "trial " << trial;
    for (const int start : deadlocked) {
      const std::vector<const Wait*> cycle = graph.Path({start}, {start});
      ASSERT_THAT(cycle, Not(IsEmpty()));
      EXPECT_THAT(cycle.front()->waiters, ElementsAre(start));
      for (size_t i = 0; i < cycle.size(); ++i)
        EXPECT_THAT(
            cycle[i]->awaited,
            testing::Contains(cycle[(i + 1) % cycle.size()]->waiters[0]));
    }
  }
}

TEST(WaitGraphTest, FewWhoAreOutOfOrderAreAtFaultForADeadlock) {
  const std::vector<Wait> waits = {MakeWait({0, 1, 3}, {2}),
                                   MakeWait({2}, {0, 1, 3})};
  EXPECT_THAT(WaitGraph(4, waits).RootsOf({0}).deadlocked, ElementsAre(2));
}

}  // namespace
}  // namespace muster
