#include "core/diagnosis/waits.h"

#include <algorithm>
#include <climits>
#include <map>
#include <set>

#include "core/base/process.h"
#include "core/base/proto_time.h"

namespace muster {
namespace {

// Calls that differ at one sequence number are told apart up to so many.
constexpr size_t kMaxSides = 4;

class Finder {
 public:
  Finder(Census& census, absl::Duration patience)
      : census_(census), patience_(patience) {}

  void AddCollectives(const Census::Live& live) {
    // By sequence number and digest.
    std::map<int64_t, std::map<absl::string_view, Wait>> places;
    for (size_t rank = 0; rank < live.ranks.size(); ++rank) {
      if (live.ranks[rank] == nullptr || !live.ranks[rank]->has_collective())
        continue;
      const v1::Standing::Pending& work = live.ranks[rank]->collective();
      auto& sides = places[work.sequence_number()];
      Enter(sides.size() < kMaxSides || sides.contains(work.digest())
                ? sides[work.digest()]
                : sides.rbegin()->second,
            live.parties[rank], work, FromProto(work.waited()));
    }
    for (auto& [sequence_number, sides] : places) {
      std::vector<int> absent;
      for (size_t rank = 0; rank < live.ranks.size(); ++rank) {
        const v1::Standing::OfRank* standing = live.ranks[rank];
        // One that has an earlier collective to finish is on its way.
        if (standing == nullptr
                ? census_[live.parties[rank]].silent
                : IsStopped(live.parties[rank]) ||
                      (standing->submitted() <= sequence_number &&
                       !standing->has_collective()))
          absent.push_back(live.parties[rank]);
      }
      for (auto& [digest, wait] : sides)
        Keep(std::move(wait), Wait::kCollective, live.view->group, absent);
    }
  }

  void AddTransfers(const Census::Live& live) {
    Wait for_anyone;
    std::vector<int> anyone;
    for (size_t rank = 0; rank < live.ranks.size(); ++rank) {
      if (live.ranks[rank] == nullptr) continue;
      const int party = live.parties[rank];
      anyone.push_back(party);
      for (const v1::Standing::Pending& work : live.ranks[rank]->transfers()) {
        Wait wait;
        Enter(work.has_peer() ? wait : for_anyone, party, work,
              std::min(FromProto(work.waited()), census_[party].idle));
        if (work.has_peer() && work.peer() >= 0 &&
            work.peer() < std::ssize(live.parties))
          Keep(std::move(wait), Wait::kTransfer, live.view->group,
               {live.parties[work.peer()]});
      }
    }
    if (for_anyone.waiters.size() == 1 && anyone.size() > 1)
      std::erase(anyone, for_anyone.waiters[0]);
    Keep(std::move(for_anyone), Wait::kTransfer, live.view->group, anyone);
  }

  void AddGathering(const std::optional<Gathering>& gathering, Wait::Kind kind,
                    const v1::Group& group) {
    if (!gathering.has_value()) return;
    Wait wait = {.waited = gathering->waited};
    for (const auto& [rank, process] : gathering->present) {
      if (const int party = census_.PartyOf(gathering->top, rank);
          HasLasted(party, wait.waited))
        wait.waiters.push_back(party);
    }
    Keep(std::move(wait), kind, group,
         census_.PartiesOf(gathering->top, gathering->absent));
  }

  Waits Take() { return std::move(waits_); }

 private:
  bool IsStopped(int party) const { return census_[party].state == kStopped; }

  bool HasLasted(int party, absl::Duration waited) {
    if (IsStopped(party)) return false;
    if (waited >= patience_) return true;
    waits_.longest_young = std::max(waits_.longest_young, waited);
    waits_.young.insert(party);
    return false;
  }

  void Enter(Wait& wait, int party, const v1::Standing::Pending& work,
             absl::Duration waited) {
    if (!HasLasted(party, waited)) return;
    wait.waiters.push_back(party);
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

  Census& census_;
  const absl::Duration patience_;
  Waits waits_;
};

}  // namespace

Waits FindWaits(const Situation& situation, Census& census,
                absl::Duration patience) {
  Finder finder(census, patience);
  for (const Census::Live& live : census.generations()) {
    finder.AddCollectives(live);
    finder.AddTransfers(live);
  }
  for (const GroupView& view : situation.groups) {
    finder.AddGathering(view.joining, Wait::kJoin, view.group);
    finder.AddGathering(view.voting, Wait::kCommit, view.group);
  }
  return finder.Take();
}

std::vector<int> FindDeafWorkers(const Census& census,
                                 absl::Duration patience) {
  std::vector<int> parties;
  for (const Census::Live& live : census.generations()) {
    if (!std::all_of(live.ranks.begin(), live.ranks.end(),
                     [&](const v1::Standing::OfRank* rank) {
                       return rank != nullptr && rank->has_collective() &&
                              FromProto(rank->collective().waited()) >=
                                  patience &&
                              rank->collective().sequence_number() ==
                                  live.ranks[0]->collective().sequence_number();
                     }))
      continue;
    // Round k's envelope comes from 2^k above. Those of the earliest round that
    // is open have all been sent.
    const v1::Generation& generation = live.view->group.generation();
    std::map<int, std::set<int>> ends_by_distance;
    for (const v1::Standing* standing : live.standings) {
      if (!standing->has_awaited_peer() || standing->ranks().empty()) continue;
      const int rank = std::clamp(standing->ranks(0).rank(), 0,
                                  generation.members_size() - 1);
      const int self = generation.members(rank).peer();
      ends_by_distance[(standing->awaited_peer() - self +
                        generation.peers_size()) %
                       generation.peers_size()]
          .insert({self, standing->awaited_peer()});
    }
    for (const v1::Member& member : generation.members()) {
      if (!ends_by_distance.empty() &&
          ends_by_distance.begin()->second.contains(member.peer()))
        parties.push_back(live.parties[member.rank()]);
    }
  }
  return parties;
}

}  // namespace muster
