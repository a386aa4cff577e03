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

// Says which worker each rank uses, with one character for each rank: "001" has
// ranks 0 and 1 on worker 0, and rank 2 on worker 1. A letter stands for a gRPC
// rank: 'a' is on worker 0, and 'b' on worker 1.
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

// The identity and options of the rank that a forked process runs.
struct Rank {
  // If joining fails, the process exits with an error.
  Group Join(const std::string& group = "train") const;

  int rank;
  int size;
  JoinOptions options;
};

// Runs each rank in a forked process. A failed expectation in any of them fails
// the test. The test's own process must have only one thread.
class Ranks {
 public:
  Ranks(const Cluster& cluster, const RankLayout& layout,
        const std::function<void(Rank&)>& body);
  // Waits for all ranks to exit.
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

// Calls RunGroup() with three layouts: all ranks on one worker, each rank on
// its own worker, and half of the ranks over gRPC.
void OnLayouts(int size, const std::function<void(const Group&)>& body);

// Never returns: for a rank that is going to be killed.
[[noreturn]] void Hang();

// Runs an allreduce of `count` elements that each hold rank + 1, and checks the
// sum.
void ExpectGoodAllReduce(const Group& group, int64_t count = 4);

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_RANKS_H_
