#include "core/diagnosis/model/waits.h"

#include <algorithm>
#include <climits>
#include <map>
#include <set>

#include "core/base/process.h"
#include "core/base/proto_time.h"
#include "core/diagnosis/model/call_sides.h"

namespace muster {
namespace {

// Different calls at one sequence number become separate waits, up to this
// many. The last wait takes all further calls.
constexpr size_t kMaxSides = 4;

class Finder {
 public:
  Finder(ProcessIndex& index, absl::Duration patience)
      : index_(index), patience_(patience) {}

  void AddCollectives(const ProcessIndex::ActiveGeneration& live) {
    for (const auto& [sequence_number, sides] : FindCallSides(live)) {
      std::vector<int> absent;
      for (size_t rank = 0; rank < live.ranks.size(); ++rank) {
        const v1::RankStatus* status = live.ranks[rank];
        const int process = live.processes[rank];
        if (status == nullptr || status->left()
                ? index_[process].silent
                : IsStopped(process) || IsAbsent(*status, sequence_number))
          absent.push_back(process);
      }
      std::vector<Wait> waits(std::min(sides.size(), kMaxSides));
      for (size_t side = 0; side < sides.size(); ++side) {
        for (const int rank : sides[side].ranks) {
          const v1::PendingCall& call = live.ranks[rank]->collective();
          Enter(waits[std::min(side, kMaxSides - 1)], live.processes[rank],
                call, FromProto(call.waited()));
        }
      }
      for (Wait& wait : waits)
        Keep(std::move(wait), Wait::kCollective, live.view->group, absent);
    }
  }

  void AddTransfers(const ProcessIndex::ActiveGeneration& live) {
    Wait for_anyone;
    std::vector<int> anyone;
    for (size_t rank = 0; rank < live.ranks.size(); ++rank) {
      if (live.ranks[rank] == nullptr || live.ranks[rank]->left()) continue;
      const int process = live.processes[rank];
      anyone.push_back(process);
      for (const v1::PendingCall& work : live.ranks[rank]->transfers()) {
        Wait wait;
        Enter(work.has_peer() ? wait : for_anyone, process, work,
              std::min(FromProto(work.waited()), index_[process].idle));
        if (work.has_peer() && work.peer() >= 0 &&
            work.peer() < std::ssize(live.processes))
          Keep(std::move(wait), Wait::kTransfer, live.view->group,
               {live.processes[work.peer()]});
      }
    }
    if (for_anyone.waiters.size() == 1 && anyone.size() > 1)
      std::erase(anyone, for_anyone.waiters[0]);
    Keep(std::move(for_anyone), Wait::kTransfer, live.view->group, anyone);
  }

  void AddBarrier(const std::optional<PendingBarrier>& barrier, Wait::Kind kind,
                  const v1::Group& group) {
    if (!barrier.has_value()) return;
    Wait wait = {.waited = barrier->waited};
    for (const auto& [rank, info] : barrier->present) {
      if (const int process = index_.ProcessOf(barrier->top, rank);
          HasLasted(process, wait.waited))
        wait.waiters.push_back(process);
    }
    Keep(std::move(wait), kind, group,
         index_.ProcessesOf(barrier->top, barrier->absent));
  }

  Waits Take() { return std::move(waits_); }

 private:
  bool IsStopped(int process) const {
    return index_[process].state == kStopped;
  }

  bool HasLasted(int process, absl::Duration waited) {
    if (IsStopped(process)) return false;
    if (waited >= patience_) return true;
    waits_.longest_young = std::max(waits_.longest_young, waited);
    waits_.young.insert(process);
    return false;
  }

  void Enter(Wait& wait, int process, const v1::PendingCall& work,
             absl::Duration waited) {
    if (!HasLasted(process, waited)) return;
    wait.waiters.push_back(process);
    if (wait.work != nullptr && waited <= wait.waited) return;
    wait.work = &work;
    wait.waited = waited;
  }

  void Keep(Wait wait, Wait::Kind kind, const v1::Group& group,
            const std::vector<int>& awaited) {
    if (wait.waiters.empty() || awaited.empty()) return;
    wait.kind = kind;
    wait.group = &group;
    wait.awaited = awaited;
    waits_.stuck.push_back(std::move(wait));
  }

  ProcessIndex& index_;
  const absl::Duration patience_;
  Waits waits_;
};

}  // namespace

Waits FindWaits(const JobSnapshot& snapshot, ProcessIndex& index,
                absl::Duration patience) {
  Finder finder(index, patience);
  for (const ProcessIndex::ActiveGeneration& live : index.generations()) {
    finder.AddCollectives(live);
    finder.AddTransfers(live);
  }
  for (const GroupView& view : snapshot.groups) {
    finder.AddBarrier(view.joining, Wait::kJoin, view.group);
    finder.AddBarrier(view.voting, Wait::kCommit, view.group);
  }
  return finder.Take();
}

std::vector<int> FindBrokenLinks(const ProcessIndex& index,
                                 absl::Duration patience) {
  std::vector<int> processes;
  for (const ProcessIndex::ActiveGeneration& live : index.generations()) {
    if (!std::all_of(live.ranks.begin(), live.ranks.end(),
                     [&](const v1::RankStatus* rank) {
                       return rank != nullptr && rank->has_collective() &&
                              FromProto(rank->collective().waited()) >=
                                  patience &&
                              rank->collective().sequence_number() ==
                                  live.ranks[0]->collective().sequence_number();
                     }))
      continue;
    // In round k of the agreement, a worker waits for an envelope from the peer
    // whose index is 2^k higher. All envelopes of the earliest unfinished round
    // have been sent, so only the connections of that round are blamed.
    const v1::Generation& generation = live.view->group.generation();
    std::map<int, std::set<int>> ends_by_distance;
    for (const v1::GenerationStatus* status : live.statuses) {
      if (!status->has_awaited_peer() || status->ranks().empty()) continue;
      const int rank =
          std::clamp(status->ranks(0).rank(), 0, generation.members_size() - 1);
      const int self = generation.members(rank).peer();
      ends_by_distance[(status->awaited_peer() - self +
                        generation.peers_size()) %
                       generation.peers_size()]
          .insert({self, status->awaited_peer()});
    }
    for (const v1::Member& member : generation.members()) {
      if (!ends_by_distance.empty() &&
          ends_by_distance.begin()->second.contains(member.peer()))
        processes.push_back(live.processes[member.rank()]);
    }
  }
  return processes;
}

}  // namespace muster
