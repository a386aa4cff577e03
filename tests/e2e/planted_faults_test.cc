// Seeded faults in real jobs, several at a time on one cluster. `muster why` is
// asked once, with its defaults.

#include <csignal>
#include <list>
#include <numeric>
#include <random>

#include "absl/strings/str_join.h"
#include "core/base/clock.h"
#include "google/protobuf/util/json_util.h"
#include "muster/v1/ledger.pb.h"
#include "tests/support/matchers.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

using Why = v1::WhyResponse;

constexpr int kWorkers = 3;
constexpr int kJobsAtATime = 10;

enum Kind {
  kNeverJoins,
  kNeverJoinsSubgroup,
  kAbsent,
  kStopped,
  kDead,
  kMismatch,
  kUnmatchedSend,
  kUnmatchedReceive,
  kGroupDeadlock,
  kTransferDeadlock,
  kHealthy
};

// The ranks stand in a shuffled ring, and each shares a subgroup with the next.
// The first `culprits` places are at fault. Up to place `held`, each waits for
// the one before it, and the others wait in the top group.
struct Plot {
  Plot(int seed, Kind kind) : job(absl::StrCat("seed-", seed)), kind(kind) {
    std::mt19937 random(seed);
    const auto between = [&](int least, int most) {
      return least + static_cast<int>(random() % (most - least + 1));
    };
    size = between(3, 8);
    ring.resize(size);
    std::iota(ring.begin(), ring.end(), 0);
    std::shuffle(ring.begin(), ring.end(), random);
    for (int rank = 0; rank < size; ++rank)
      layout += static_cast<char>((between(0, 7) == 0 ? 'a' : '0') +
                                  between(0, kWorkers - 1));
    if (kind == kHealthy) {
      culprits = 0;
    } else if (kind == kGroupDeadlock || kind == kTransferDeadlock) {
      culprits = between(2, size);
    } else if (kind <= kStopped && kind != kNeverJoinsSubgroup) {
      culprits = between(1, 2);
    }
    held = between(
        std::max(culprits, kind == kMismatch ? 3
                           : kind == kUnmatchedSend || kind == kUnmatchedReceive
                               ? 2
                               : 0),
        size);
    // Somebody must be waiting for each who is absent.
    if (kind == kAbsent && culprits == 2) held = std::min(held, size - 1);
    steps = between(0, 5);
  }

  Why::Verdict verdict() const {
    return kind == kHealthy         ? Why::HEALTHY
           : kind == kDead          ? Why::DEAD
           : kind == kMismatch      ? Why::MISMATCH
           : kind >= kGroupDeadlock ? Why::DEADLOCK
                                    : Why::ABSENT;
  }
  std::vector<int> First(int places) const {
    return {ring.begin(), ring.begin() + places};
  }

  std::string job;
  Kind kind;
  int size;
  std::vector<int> ring;
  RankLayout layout;
  int culprits = 1;
  int held;
  int steps;
};

// One rank's part. It arrives at `ready` once it has made its last call, or is
// about to.
class Actor {
 public:
  Actor(const Plot& plot, Latch& ready, const Rank& rank)
      : plot_(plot),
        ready_(ready),
        place_(static_cast<int>(
            std::find(plot.ring.begin(), plot.ring.end(), rank.rank) -
            plot.ring.begin())) {
    if (plot.kind == kNeverJoins) Ready(guilty());
    top_ = rank.Join();
    const int ring = plot.kind == kGroupDeadlock ? plot.culprits : plot.size;
    for (int from = 0; from < ring; ++from) {
      const int to = (from + 1) % ring;
      if (place_ == from || place_ == to)
        (place_ == from ? next_ : previous_) =
            top_->Subgroup({plot.ring[from], plot.ring[to]}).value();
    }
  }

  [[noreturn]] void Play() {
    for (int step = 0; step < plot_.steps; ++step) Step();
    if (plot_.kind == kHealthy) ready_.Arrive();
    for (std::minstd_rand random(place_ + 1); plot_.kind == kHealthy; Step())
      absl::SleepFor(absl::Milliseconds(random() % 40));
    const Work last = LastCall();
    Ready(true);
    Hang();
  }

 private:
  bool guilty() const { return place_ < plot_.culprits; }
  int Before() const {
    return plot_.ring[(place_ + plot_.size - 1) % plot_.size];
  }

  void Ready(bool for_good) {
    ready_.Arrive();
    if (for_good) Hang();
  }

  // A healthy job ends by being killed.
  void Step() {
    std::vector<int> out = {place_};
    std::vector<int> in = {0};
    std::vector<Work> works = {
        top_->Send(Tensor::Of(out), plot_.ring[(place_ + 1) % plot_.size]),
        top_->Recv(Tensor::Of(in), Before())};
    for (const std::optional<Group>& group : {next_, previous_, top_}) {
      if (group.has_value()) works.push_back(group->Barrier());
    }
    for (const Work& work : works) {
      if (!work.Wait().ok()) Hang();
    }
  }

  Work LastCall() {
    if (plot_.kind == kGroupDeadlock && guilty()) return next_->Barrier();
    if (plot_.kind == kTransferDeadlock && guilty())
      return top_->Recv(Tensor::Of(value_),
                        plot_.ring[(place_ + 1) % plot_.culprits]);
    if (plot_.kind == kMismatch && place_ < plot_.held) {
      some_ = plot_.held == plot_.size
                  ? *top_
                  : top_->Subgroup(plot_.First(plot_.held)).value();
      Work work = guilty() ? some_->Broadcast(Tensor::Of(value_))
                           : some_->AllReduce(Tensor::Of(value_));
      EXPECT_FALSE(work.Wait().ok());
      return work;
    }
    if (plot_.kind == kStopped && guilty()) {
      ready_.Arrive();
      raise(SIGSTOP);
    }
    if (guilty()) Ready(true);
    if (place_ >= plot_.held || plot_.kind == kGroupDeadlock)
      return top_->AllReduce(Tensor::Of(value_));
    if (plot_.kind == kNeverJoinsSubgroup && place_ == 1) {
      ready_.Arrive();
      top_->Subgroup(plot_.First(2), {.name = "late"}).IgnoreError();
      Hang();
    }
    if (plot_.kind == kUnmatchedSend)
      return top_->Send(Tensor::Of(value_), Before());
    if (plot_.kind == kUnmatchedReceive)
      return top_->Recv(Tensor::Of(value_), Before());
    return previous_->Barrier();
  }

  const Plot& plot_;
  Latch& ready_;
  const int place_;
  std::optional<Group> top_;
  std::optional<Group> next_;
  std::optional<Group> previous_;
  std::optional<Group> some_;
  std::vector<float> value_ = {1};
};

struct Job {
  Job(const Cluster& cluster, int seed, Kind kind)
      : plot(seed, kind), ranks(cluster, plot.layout, [&](Rank& rank) {
          rank.options.job = plot.job;
          Actor(plot, ready, rank).Play();
        }) {}

  const Plot plot;
  Latch ready;
  Ranks ranks;
};

// Returns how long it took until all had answered.
absl::Duration ExpectVerdicts(const Cluster& cluster,
                              const std::list<Job>& jobs) {
  const absl::Time start = Now();
  std::list<Process> asking;
  for (const Job& job : jobs)
    asking.emplace_back(Muster({"why", job.plot.job, "--json"}),
                        cluster.variables());
  for (auto answer = asking.begin(); const Job& job : jobs) {
    const Plot& plot = job.plot;
    EXPECT_EQ(answer->Wait(), 0) << answer->err();
    SCOPED_TRACE(absl::StrCat(plot.job, ", kind ", plot.kind, ", ring ",
                              absl::StrJoin(plot.ring, " "), ", layout ",
                              plot.layout, ", held ", plot.held, ": ",
                              answer->out()));
    Why verdict;
    EXPECT_TRUE(
        google::protobuf::util::JsonStringToMessage((answer++)->out(), &verdict)
            .ok());
    EXPECT_EQ(verdict.verdict(), plot.verdict());
    EXPECT_THAT(verdict.at_fault(),
                testing::UnorderedElementsAreArray(plot.First(plot.culprits)));
  }
  return Now() - start;
}

absl::Duration Stage(const Cluster& cluster, int first_seed, bool healthy) {
  std::list<Job> jobs;
  for (int seed = first_seed; seed < first_seed + kJobsAtATime; ++seed)
    jobs.emplace_back(cluster, seed,
                      healthy ? kHealthy : static_cast<Kind>(seed % kHealthy));
  for (Job& job : jobs) {
    job.ready.Await(job.plot.size);
    if (job.plot.kind == kNeverJoins)
      cluster.AwaitCli({"status", job.plot.job}, "forming");
    if (job.plot.kind == kNeverJoinsSubgroup && job.plot.held > 1)
      cluster.AwaitCli({"status", job.plot.job}, "forming");
  }
  for (Job& job : jobs) {
    if (job.plot.kind == kDead) job.ranks.Kill(job.plot.ring[0]);
  }
  const absl::Duration time = ExpectVerdicts(cluster, jobs);
  for (Job& job : jobs) {
    for (int place = job.plot.size - 1;
         place >= (job.plot.kind == kDead ? 1 : 0); --place)
      job.ranks.Kill(job.plot.ring[place]);
  }
  if (healthy) return time;
  for (const Job& job : jobs)
    cluster.AwaitCli({"why", job.plot.job, "--json", "--patience", "1ms"},
                     R"("final":true)");
  SCOPED_TRACE("after the job has died");
  ExpectVerdicts(cluster, jobs);
  return time;
}

TEST(PlantedFaultsTest, WhyNamesExactlyThePlantedRanksOf200Jobs) {
  const Cluster cluster({.workers = kWorkers});
  absl::Duration longest;
  for (int seed = 0; seed < 200 && !HasFailure(); seed += kJobsAtATime)
    longest = std::max(longest, Stage(cluster, seed, /*healthy=*/false));
  std::cout << "The slowest verdict took " << longest << "\n";
}

TEST(PlantedFaultsTest, WhyBlamesNobodyIn50HealthyJobs) {
  const Cluster cluster({.workers = kWorkers});
  for (int seed = 1000; seed < 1050 && !HasFailure(); seed += kJobsAtATime)
    Stage(cluster, seed, /*healthy=*/true);
}

}  // namespace
}  // namespace muster
