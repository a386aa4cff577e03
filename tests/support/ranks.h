#ifndef MUSTER_TESTS_SUPPORT_RANKS_H_
#define MUSTER_TESTS_SUPPORT_RANKS_H_

#include <atomic>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "muster/group.h"
#include "tests/support/cluster.h"
#include "tests/support/matchers.h"

namespace muster {

// The worker of each rank, a digit a rank: "001" has ranks 0 and 1 on worker 0.
// A letter is a rank that uses gRPC: 'a' on worker 0, 'b' on worker 1.
using RankLayout = std::string;

inline int WorkerOf(char rank) { return rank - (rank >= 'a' ? 'a' : '0'); }
int WorkersOf(const RankLayout& layout);

// A counter that forked processes share.
class Latch {
 public:
  Latch();
  Latch(const Latch&) = delete;
  Latch& operator=(const Latch&) = delete;
  ~Latch();

  void Arrive() { ++*count_; }
  void Await(int count = 1) const;
  int count() const { return *count_; }

 private:
  std::atomic<int>* count_;
};

// What a rank's process knows of itself.
struct Rank {
  // Ends the process as failed if joining fails.
  Group Join(const std::string& group = "train") const;

  int rank;
  int size;
  JoinOptions options;
};

// A forked process for each rank. A failed expectation in one fails the test.
// The test's own process must have one thread.
class Ranks {
 public:
  Ranks(const Cluster& cluster, const RankLayout& layout,
        const std::function<void(Rank&)>& body);
  // Waits for all.
  ~Ranks();

  pid_t pid(int rank) const { return running_.at(rank); }
  void Wait(int rank);
  void Kill(int rank);

 private:
  std::map<int, pid_t> running_;
};

// Runs `body` in each rank of a group, on a cluster of its own.
void RunGroup(const RankLayout& layout,
              const std::function<void(const Group&)>& body);

// The same with all ranks on one worker, each on its own, and half of them over
// gRPC.
void OnLayouts(int size, const std::function<void(const Group&)>& body);

// Never returns: for a rank that is going to be killed.
[[noreturn]] void Hang();

// The sum of rank + 1 over the group, through a tensor of `count` elements.
void ExpectGoodAllReduce(const Group& group, int64_t count = 4);

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_RANKS_H_
