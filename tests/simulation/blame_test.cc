// Injects one fault in a generation that runs collectives without pause, and
// checks that the workers' failure machines blame exactly the ranks that have
// caused it.

#include "tests/simulation/generation.h"
#include "tests/support/matchers.h"

namespace muster::simulation {
namespace {

constexpr absl::Duration kTimeout = absl::Seconds(4);

enum class Trouble {
  kRankDies,
  kRankLeaves,
  kRankStalls,
  kWrongCall,
  kWorkerDies,
  kWorkerCutOff
};

// Rank r is on host r % kHosts.
v1::Group MakeGroup(int size) {
  v1::Group group;
  *group.mutable_options()->mutable_timeout() = ToProto(kTimeout);
  v1::Generation& generation = *group.mutable_generation();
  for (int host = 0; host < kHosts; ++host) {
    v1::Peer& peer = *generation.add_peers();
    peer.set_name(std::to_string(host));
    peer.set_incarnation(peer.name());
  }
  for (int rank = 0; rank < size; ++rank) {
    v1::Member& member = *generation.add_members();
    member.set_rank(rank);
    member.set_peer(rank % kHosts);
    member.mutable_process()->set_pid(100 + rank);
  }
  return group;
}

class Trial {
 public:
  Trial(uint64_t seed, Trouble trouble)
      : trouble_(trouble),
        world_(seed, Bug::kNone),
        size_(kHosts + world_.Pick(5)),
        culprit_(world_.Pick(size_)),
        generation_(world_, MakeGroup(size_),
                    {.is_alive =
                         [this](const v1::Peer& peer) {
                           return std::stoi(peer.name()) != dead_host_;
                         },
                     .tell_coordinator =
                         [this](int, const v1::AttachRequest&) {
                           return world_.Chance(50);
                         },
                     .on_success = [this](int rank) { SubmitSoon(rank); },
                     .on_end =
                         [this](int rank, const v1::Fault& fault) {
                           faults_[rank] = fault;
                         }}) {}

  // Every rank that is not at fault must get this kind of fault within `limit`.
  void Check(v1::Fault::Kind kind, absl::Duration limit) {
    for (int host = 0; host < kHosts; ++host) generation_.Open(host);
    for (int rank = 0; rank < size_; ++rank) SubmitSoon(rank);
    world_.Run(world_.UpTo(400), [] { return false; });
    const std::vector<int> culprits = Strike();
    world_.Run(limit, [] { return false; });
    ASSERT_EQ(world_.violation(), "");
    for (int rank = 0; rank < size_; ++rank) {
      if (std::ranges::count(culprits, rank) > 0) continue;
      ASSERT_TRUE(faults_.contains(rank))
          << "rank " << rank << " is still waiting";
      ASSERT_EQ(faults_[rank].kind(), kind) << faults_[rank].cause();
      ASSERT_THAT(faults_[rank].at_fault(), testing::ElementsAreArray(culprits))
          << faults_[rank].cause();
    }
  }

 private:
  void SubmitSoon(int rank) {
    world_.After(world_.UpTo(40), [this, rank] {
      const bool misbehaves = has_struck_ && rank == culprit_;
      if (faults_.contains(rank) || rank % kHosts == dead_host_ ||
          (misbehaves && trouble_ == Trouble::kRankStalls))
        return;
      generation_.Submit(rank,
                         misbehaves && trouble_ == Trouble::kWrongCall ? 1 : 0);
    });
  }

  // Returns the ranks that are at fault.
  std::vector<int> Strike() {
    has_struck_ = true;
    const int host = culprit_ % kHosts;
    if (trouble_ == Trouble::kRankDies)
      generation_.Depart(culprit_, v1::Fault::KIND_DEAD);
    if (trouble_ == Trouble::kRankLeaves)
      generation_.Depart(culprit_, v1::Fault::KIND_LEFT);
    if (trouble_ < Trouble::kWorkerDies) return {culprit_};
    if (trouble_ == Trouble::kWorkerDies) {
      dead_host_ = host;
      generation_.OnWorkerDied(host);
    } else {
      world_.CutOff(host, absl::Hours(1));
    }
    std::vector<int> ranks;
    for (int rank = host; rank < size_; rank += kHosts) ranks.push_back(rank);
    return ranks;
  }

  const Trouble trouble_;
  World world_;
  const int size_;
  const int culprit_;
  bool has_struck_ = false;
  int dead_host_ = -1;
  std::map<int, v1::Fault> faults_;
  SimulatedGeneration generation_;
};

void CheckBlame(Trouble trouble, v1::Fault::Kind kind, absl::Duration limit) {
  for (int seed = 0; seed < 1000; ++seed)
    ASSERT_NO_FATAL_FAILURE(Trial(seed, trouble).Check(kind, limit))
        << "seed " << seed;
}

// These limits are in simulated time. The first four faults need no timeout.
constexpr absl::Duration kAtOnce = absl::Milliseconds(500);
const absl::Duration kAfterTimeout = kTimeout + absl::Seconds(1) + kAtOnce;

TEST(BlameTest, RankThatDies) {
  CheckBlame(Trouble::kRankDies, v1::Fault::KIND_DEAD, kAtOnce);
}

TEST(BlameTest, RankThatLeaves) {
  CheckBlame(Trouble::kRankLeaves, v1::Fault::KIND_LEFT, kAtOnce);
}

TEST(BlameTest, RankThatMakesTheWrongCall) {
  CheckBlame(Trouble::kWrongCall, v1::Fault::KIND_MISMATCH, kAtOnce);
}

TEST(BlameTest, WorkerThatDies) {
  CheckBlame(Trouble::kWorkerDies, v1::Fault::KIND_DEAD, kAtOnce);
}

TEST(BlameTest, RankThatStalls) {
  CheckBlame(Trouble::kRankStalls, v1::Fault::KIND_TIMEOUT, kAfterTimeout);
}

TEST(BlameTest, WorkerThatIsCutOff) {
  CheckBlame(Trouble::kWorkerCutOff, v1::Fault::KIND_TIMEOUT, kAfterTimeout);
}

}  // namespace
}  // namespace muster::simulation
