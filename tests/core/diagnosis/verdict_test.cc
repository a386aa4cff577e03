#include <numeric>

#include "core/diagnosis/engine.h"

#include "absl/strings/str_split.h"
#include "core/base/proto_time.h"
#include "core/diagnosis/stall_memory.h"
#include "core/diagnosis/wording.h"
#include "tests/support/matchers.h"
#include "tests/support/parse.h"

namespace muster {
namespace {

using Why = v1::WhyResponse;

class VerdictTest : public testing::Test {
 protected:
  VerdictTest() {
    snapshot_.now = absl::FromUnixSeconds(1000);
    snapshot_.last_work = [](const std::string&, int) { return std::nullopt; };
  }

  // A live top group whose ranks are these processes, each on its own worker.
  v1::Group& AddGroup(const std::string& name, const std::vector<int>& pids) {
    v1::Group& group = snapshot_.groups.emplace_back().group;
    group.set_name(name);
    group.set_size(static_cast<int>(pids.size()));
    group.set_state(v1::Group::STATE_ACTIVE);
    v1::Generation& generation = *group.mutable_generation();
    generation.set_id(name);
    for (const int pid : pids) {
      v1::Member& member = *generation.add_members();
      member.set_rank(generation.peers_size());
      member.set_peer(member.rank());
      member.mutable_process()->set_pid(pid);
      generation.add_peers()->set_incarnation(absl::StrCat(pid));
    }
    return group;
  }

  void AddStatus(const std::string& group, int rank, const std::string& text,
                 const std::string& more = "") {
    snapshot_.statuses.push_back(Parse<v1::GenerationStatus>(
        absl::StrCat("generation_id: '", group, "' ranks { rank: ", rank,
                     " idle { seconds: 9 } ", text, "} ", more)));
  }

  Diagnosis Judged() const {
    return DiagnoseJob(snapshot_, absl::Seconds(1), absl::ZeroDuration());
  }

  static constexpr char kWaits[] =
      "submitted: 1 collective { signature: 'barrier()' waited { seconds: 9 } "
      "}";
  JobSnapshot snapshot_;
};

TEST_F(VerdictTest, ProcessIsKnownAcrossTopGroupsThatNumberItDifferently) {
  AddGroup("all", {10, 11, 12});
  AddGroup("pair", {12, 11});
  AddStatus("all", 0,
            "transfers { peer: 1 signature: 'recv()' waited { seconds: 20 } }");
  AddStatus("all", 1, "");
  AddStatus("all", 2, "");
  AddStatus("pair", 0, "");
  AddStatus("pair", 1, kWaits);
  EXPECT_EQ(
      DescribeVerdict(Judged().verdict),
      "ABSENT: rank 2 has not arrived at barrier #0 in group \"pair\"; at "
      "fault: rank 2\n"
      "  rank 0        waited 9s for rank 1 at recv() #0 in group \"all\"\n"
      "  rank 1        waited 9s for rank 2 at barrier() #0 in group \"pair\"\n"
      "  rank 2        on an unknown host, pid 12; no work in the ledger");
}

TEST_F(VerdictTest, ReceiveThatWasPostedAheadIsNoStallWhileItsRankIsBusy) {
  AddGroup("all", {10, 11});
  AddStatus("all", 0, "transfers { peer: 1 waited { seconds: 600 } }");
  AddStatus("all", 1, "");
  snapshot_.statuses[0].mutable_ranks(0)->clear_idle();
  EXPECT_EQ(Judged().verdict.verdict(), Why::HEALTHY);
}

TEST_F(VerdictTest, RankThatStillRunsAnEarlierCollectiveIsNotAbsent) {
  AddGroup("all", {10, 11});
  AddStatus(
      "all", 0,
      "submitted: 2 collective { sequence_number: 1 waited { seconds: 9 } }");
  AddStatus("all", 1, kWaits);
  EXPECT_EQ(Judged().verdict.verdict(), Why::HEALTHY);
}

TEST_F(VerdictTest, RootThatHasJustBegunToWaitCallsForAnotherLook) {
  AddGroup("all", {10, 11, 12});
  AddStatus("all", 0, "transfers { peer: 1 waited { seconds: 9 } }");
  AddStatus("all", 1, "transfers { peer: 2 waited { nanos: 5000 } }");
  AddStatus("all", 2, "");
  const Diagnosis diagnosis =
      DiagnoseJob(snapshot_, absl::Seconds(1), absl::Milliseconds(500));
  EXPECT_THAT(diagnosis.verdict.at_fault(), ElementsAre(1));
  EXPECT_TRUE(diagnosis.premature);
}

TEST_F(VerdictTest, BothEndsOfASilentConnectionAreAtFault) {
  AddGroup("all", {10, 11, 12, 13});
  AddStatus("all", 0, kWaits, "awaited_peer: 2");
  AddStatus("all", 1, kWaits, "awaited_peer: 3");
  AddStatus("all", 2, kWaits, "awaited_peer: 3");
  AddStatus("all", 3, kWaits, "awaited_peer: 1");
  EXPECT_EQ(Judged().verdict.verdict(), Why::BROKEN);
  EXPECT_THAT(Judged().verdict.at_fault(), ElementsAre(2, 3));
}

TEST_F(VerdictTest, FailureCountsUntilItsRanksHaveAllGoneOn) {
  AddGroup("all", {10, 11});
  v1::Group& failed = AddGroup("sub", {10, 11});
  failed.set_state(v1::Group::STATE_FAILED);
  failed.mutable_generation()->MergeFrom(
      Parse<v1::Generation>("top { group: 'all' } fault { kind: KIND_MISMATCH "
                            "at_fault: 1 } fault_time { seconds: 995 }"));
  AddStatus("all", 0, "");
  AddStatus("all", 1, "");
  snapshot_.statuses[0].mutable_ranks(0)->clear_idle();
  EXPECT_EQ(Judged().verdict.verdict(), Why::MISMATCH);
  snapshot_.statuses[1].mutable_ranks(0)->clear_idle();
  EXPECT_EQ(Judged().verdict.verdict(), Why::HEALTHY);
  EXPECT_THAT(Judged().verdict.evidence(),
              ElementsAre(HasSubstr("\"sub\" failed")));

  // However recent it seems, the work that failed is no sign of going on.
  snapshot_.last_work = [](const std::string&, int) {
    return Parse<v1::WorkRecord>("generation_id: 'sub'");
  };
  EXPECT_EQ(Judged().verdict.verdict(), Why::MISMATCH);
}

TEST_F(VerdictTest, SurvivorThatDoesNotReformIsAtFaultInPlaceOfTheDead) {
  v1::Group& group = AddGroup("all", {10, 11, 12});
  group.set_state(v1::Group::STATE_FAILED);
  *group.mutable_generation()->mutable_fault() =
      Parse<v1::Fault>("kind: KIND_DEAD at_fault: 2");
  PendingBarrier& joining = snapshot_.groups[0].joining.emplace(
      PendingBarrier{"all", absl::Seconds(9), {{0, {}}}, {1}});
  EXPECT_THAT(DescribeVerdict(Judged().verdict),
              AllOf(HasSubstr("ABSENT: rank 1 has not joined"),
                    HasSubstr("before that, group")));
  joining.absent = {2};
  EXPECT_EQ(Judged().verdict.verdict(), Why::DEAD);
  EXPECT_FALSE(Judged().verdict.final());
}

TEST_F(VerdictTest, StallOutlastsAKillButNotARecovery) {
  AddGroup("all", {10, 11});
  int64_t works = 0;
  snapshot_.progress = [&](const std::string&) { return works; };
  const auto killed = Parse<Why>("verdict: DEAD at_fault: 0 final: true");
  StallMemory memory;
  memory.Note(Parse<Why>("verdict: ABSENT at_fault: 1 waits { call: 'commit' } "
                         "waited { seconds: 3 }"),
              snapshot_);
  EXPECT_EQ(memory.stuck_since(), snapshot_.now - absl::Seconds(3));
  EXPECT_THAT(memory.PreferStall(killed, snapshot_).at_fault(), ElementsAre(1));
  EXPECT_THAT(
      memory.PreferStall(Parse<Why>("verdict: HEALTHY final: true"), snapshot_)
          .at_fault(),
      IsEmpty());
  ++works;
  EXPECT_THAT(memory.PreferStall(killed, snapshot_).at_fault(), ElementsAre(0));
  --works;
  ++snapshot_.groups[0].decisions;
  EXPECT_THAT(memory.PreferStall(killed, snapshot_).at_fault(), ElementsAre(0));
}

TEST_F(VerdictTest, CycleThrough16384RanksTakesFewLines) {
  constexpr int kSize = 16384;
  std::vector<int> pids(kSize);
  std::iota(pids.begin(), pids.end(), 1);
  AddGroup("ring", pids);
  for (int rank = 0; rank < kSize; ++rank)
    AddStatus("ring", rank,
              absl::StrCat("transfers { peer: ", (rank + 1) % kSize,
                           " waited { seconds: 9 } }"));
  const Why verdict = Judged().verdict;
  EXPECT_EQ(verdict.verdict(), Why::DEADLOCK);
  EXPECT_EQ(verdict.at_fault_size(), kSize);
  EXPECT_EQ(verdict.waits(5).awaited(), "rank 0");
  EXPECT_LE(verdict.evidence_size(), 16);
}

}  // namespace
}  // namespace muster
