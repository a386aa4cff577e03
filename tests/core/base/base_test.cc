#include <atomic>
#include <numeric>
#include <thread>

#include "core/base/process.h"
#include "core/base/text.h"
#include "core/io/net.h"
#include "core/runtime/compute_pool.h"
#include "tests/support/matchers.h"
#include "tests/support/temp_folder.h"

namespace muster {
namespace {

TEST(TextTest, RanksAreWrittenAsRunsAndCapped) {
  EXPECT_EQ(FormatRanks({2}), "rank 2");
  EXPECT_EQ(FormatRanks({1, 3}), "ranks 1, 3");
  EXPECT_EQ(FormatRanks({3, 4, 5, 6, 7, 8, 9, 12}), "ranks 3-9, 12");
  std::vector<int> evens;
  for (int rank = 0; rank < 2000; rank += 2) evens.push_back(rank);
  EXPECT_THAT(FormatRanks(evens), testing::EndsWith("28, 30 and 984 more"));
}

TEST(TextTest, PrintableKeepsTextAndEscapesTheRest) {
  EXPECT_EQ(Printable("größe 模型 <b>"), "größe 模型 <b>");
  EXPECT_EQ(Printable("a\n\x1b[2J\xff\xe6\xa8"), R"(a\x0a\x1b[2J\xff\xe6\xa8)");
  EXPECT_EQ(Printable("\xc2\x9b"), R"(\xc2\x9b)");
  EXPECT_EQ(Printable("模型模型", 4), "模型...");
}

TEST(TextTest, NamesAreShortText) {
  EXPECT_OK(CheckName("job", "résumé/2 of \"x\""));
  EXPECT_THAT(CheckName("job", ""), Says("job is empty"));
  EXPECT_THAT(CheckName("job", std::string(257, 'x')), Says("257 bytes"));
  EXPECT_THAT(CheckName("job", std::string("a\0b", 3)),
              Says("control characters"));
}

TEST(NetTest, AddressesParseAsPeopleTypeThem) {
  for (const auto& [text, parsed] : {std::pair{" node-a:7400 ", "node-a:7400"},
                                     {"[::1]:0", "[::1]:0"},
                                     {":80", "127.0.0.1:80"},
                                     {"80", "127.0.0.1:80"}}) {
    EXPECT_EQ(HostPort::Parse(text).value().ToString(), parsed);
  }
  for (const char* bad :
       {"", "node-a", "::1:80", "[::1:80", "a:65536", "a:-1", "http://a:80"}) {
    EXPECT_THAT(HostPort::Parse(bad), Says("is not an address")) << bad;
  }
  EXPECT_EQ(HostPort::ParseList("a:1, b:2,").value().size(), 2);
}

TEST(CpuLimitTest, FollowsTheTightestQuotaOfEitherCgroupVersion) {
  const TempFolder unlimited;
  WriteFile(unlimited / "proc/self/cgroup", "0::/pod\n");
  WriteFile(unlimited / "sys/fs/cgroup/pod/cpu.max", "max 100000\n");
  cpu_set_t cores;
  ASSERT_EQ(sched_getaffinity(0, sizeof(cores), &cores), 0);
  EXPECT_EQ(CpuLimit(unlimited.path()), CPU_COUNT(&cores));

  const TempFolder v2;
  WriteFile(v2 / "proc/self/cgroup", "0::/pod/container\n");
  WriteFile(v2 / "sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
  WriteFile(v2 / "sys/fs/cgroup/pod/container/cpu.max", "6400000 100000\n");
  EXPECT_EQ(CpuLimit(v2.path()), 1);

  const TempFolder v1;
  WriteFile(v1 / "proc/self/cgroup",
            "4:memory:/x\n3:cpu,cpuacct:/docker/not-mounted-here\n");
  WriteFile(v1 / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
  WriteFile(v1 / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(CpuLimit(v1.path()), 1);
}

TEST(MemoryHeadroomTest, LeavesOutFileCachesInEitherCgroupVersion) {
  const TempFolder v2;
  WriteFile(v2 / "proc/self/cgroup", "0::/pod/container\n");
  WriteFile(v2 / "sys/fs/cgroup/pod/container/memory.max", "max\n");
  EXPECT_EQ(MemoryHeadroom(v2.path()), INT64_MAX);
  WriteFile(v2 / "sys/fs/cgroup/pod/memory.max", "1000\n");
  WriteFile(v2 / "sys/fs/cgroup/pod/memory.stat",
            "anon 100\nfile 800\nshmem 50\n");
  EXPECT_EQ(MemoryHeadroom(v2.path()), 850);

  const TempFolder v1;
  WriteFile(v1 / "proc/self/cgroup", "4:memory:/\n");
  WriteFile(v1 / "sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
  WriteFile(v1 / "sys/fs/cgroup/memory/memory.stat",
            "rss 1\nshmem 2\ntotal_cache 800\ntotal_rss 100\ntotal_shmem 50\n");
  EXPECT_EQ(MemoryHeadroom(v1.path()), 850);
}

TEST(ComputePoolTest, EachItemRunsOnceWhileCallersCompete) {
  ComputePool pool(4);
  std::vector<std::jthread> callers;
  for (const bool may_wait : {true, true, false}) {
    callers.emplace_back([&, may_wait] {
      for (int job = 0; job < 500; ++job) {
        std::vector<std::atomic<int>> runs(job % 23);
        pool.ParallelFor(std::ssize(runs), may_wait,
                         [&](int64_t i) { ++runs[i]; });
        for (const std::atomic<int>& count : runs) ASSERT_EQ(count, 1);
      }
    });
  }
}

}  // namespace
}  // namespace muster
