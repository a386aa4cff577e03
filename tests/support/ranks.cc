#include "tests/support/ranks.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

namespace muster {
namespace {

[[noreturn]] void Exit() {
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

}  // namespace

int WorkersOf(const RankLayout& layout) {
  int workers = 0;
  for (const char rank : layout)
    workers = std::max(workers, WorkerOf(rank) + 1);
  return workers;
}

Latch::Latch()
    : count_(static_cast<std::atomic<int>*>(
          mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE,
               MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {}

Latch::~Latch() { munmap(count_, sizeof(int)); }

void Latch::Await(int count) const {
  EXPECT_TRUE(Eventually([&] { return *count_ >= count; }))
      << *count_ << " of " << count << " arrived";
}

Group Rank::Join(const std::string& group) const {
  absl::StatusOr<Group> joined = muster::Join(group, options);
  EXPECT_OK(joined);
  if (!joined.ok()) Exit();
  return *std::move(joined);
}

Ranks::Ranks(const Cluster& cluster, const RankLayout& layout,
             const std::function<void(Rank&)>& body) {
  std::fflush(nullptr);
  const int size = static_cast<int>(layout.size());
  for (int index = 0; index < size; ++index) {
    if ((running_[index] = fork()) != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    SCOPED_TRACE(testing::Message()
                 << "rank " << index << " of layout " << layout);
    Rank rank = {
        index,
        size,
        {.rank = index,
         .size = size,
         .job = kJob,
         .worker = layout[index] >= 'a'
                       ? cluster.worker_address(WorkerOf(layout[index]))
                       : cluster.socket(WorkerOf(layout[index]))}};
    // Much longer than any test needs, but short enough to end a test that
    // hangs.
    rank.options.join_timeout = rank.options.group_options.timeout =
        absl::Seconds(40);
    // Catch exceptions, so that this forked process does not continue with the
    // next test.
    EXPECT_NO_THROW(body(rank));
    Exit();
  }
}

Ranks::~Ranks() {
  while (!running_.empty()) Wait(running_.begin()->first);
}

void Ranks::Wait(int rank) {
  EXPECT_EQ(ExitCodeOf(running_.extract(rank).mapped()), 0) << "rank " << rank;
}

void Ranks::Kill(int rank) {
  kill(pid(rank), SIGKILL);
  EXPECT_EQ(ExitCodeOf(running_.extract(rank).mapped()), 128 + SIGKILL)
      << "rank " << rank;
}

void RunGroup(const RankLayout& layout,
              const std::function<void(const Group&)>& body) {
  const Cluster cluster({.workers = WorkersOf(layout)});
  const Ranks ranks(cluster, layout, [&](Rank& rank) { body(rank.Join()); });
}

void OnLayouts(int size, const std::function<void(const Group&)>& body) {
  for (const std::string layout : {"0000", "0123", "a01b"})
    RunGroup(layout.substr(0, size), body);
}

void Hang() {
  while (true) pause();
}

void ExpectGoodAllReduce(const Group& group, int64_t count) {
  std::vector<int> values(count, group.rank() + 1);
  EXPECT_OK(group.AllReduce(Tensor::Of(values)));
  EXPECT_TRUE(values ==
              std::vector<int>(count, group.size() * (group.size() + 1) / 2));
}

}  // namespace muster
