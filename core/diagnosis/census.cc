#include "core/diagnosis/census.h"

#include <algorithm>

#include "core/base/proto_time.h"
#include "core/work/fault.h"

namespace muster {

constexpr int kShared = -1;

Census::Census(const Situation& situation, const std::string& top) : top_(top) {
  for (const GroupView& view : situation.groups) {
    if (view.group.name() != top) continue;
    main_ = &view;
    SeatAll(view);
  }
  for (const GroupView& view : situation.groups) {
    if (view.group.name() != top && view.is_top() &&
        (view.active() || view.joining.has_value()))
      SeatAll(view);
  }
  Hear(situation);
}

// Whether its ranks are ones that the main group lacks, as when they have
// mistyped the name.
bool Census::IsAwaitedInstead(const GroupView& view) const {
  if (main_ == nullptr || !main_->joining.has_value() || view.active() ||
      view.group.size() != main_->group.size())
    return false;
  const std::vector<int>& absent = main_->joining->absent;
  return std::all_of(view.joining->present.begin(), view.joining->present.end(),
                     [&](const auto& claim) {
                       return std::binary_search(absent.begin(), absent.end(),
                                                 claim.first);
                     });
}

void Census::SeatAll(const GroupView& view) {
  const std::string& top = view.group.name();
  const v1::Generation& generation = view.group.generation();
  const bool anew = view.joining.has_value() && view.joining->starts_anew;
  if (view.active() || !(anew || view.join_failure.has_value())) {
    for (const v1::Member& member : generation.members()) {
      Party& party = parties_[Seat(top, member.rank(), member.process())];
      if (member.has_peer()) party.worker = &generation.peers(member.peer());
    }
  }
  if (!view.joining.has_value()) return;
  if (top != top_ && IsAwaitedInstead(view)) {
    for (const auto& [rank, process] : view.joining->present)
      parties_[by_rank_[top][rank] = PartyOf(top_, rank)].process = &process;
    for (const int rank : view.joining->absent)
      by_rank_[top][rank] = PartyOf(top_, rank);
    return;
  }
  bool numbered_alike = top != top_;
  for (const auto& [rank, process] : view.joining->present) {
    const Party& party = parties_[Seat(top, rank, process)];
    numbered_alike = numbered_alike && *party.top == top_ && party.rank == rank;
  }
  // Nothing else tells who is to come.
  for (const int rank : view.joining->absent) {
    if (numbered_alike && by_rank_[top_].contains(rank))
      by_rank_[top].try_emplace(rank, by_rank_[top_].at(rank));
  }
}

int Census::Seat(const std::string& top, int rank, const v1::Process& process) {
  absl::flat_hash_map<int, int>& seats = by_rank_[top];
  if (const auto seat = seats.find(rank); seat != seats.end())
    return seat->second;
  const auto [known, is_new] = by_process_.try_emplace(
      {process.host(), process.pid()}, static_cast<int>(parties_.size()));
  if (!is_new && known->second != kShared) {
    if (process.pid() != 0 && *parties_[known->second].top != top)
      return seats[rank] = known->second;
    known->second = kShared;
  }
  const int party = PartyOf(top, rank);
  parties_[party].process = &process;
  return party;
}

int Census::PartyOf(const std::string& top, int rank) {
  const auto [seat, is_new] =
      by_rank_[top].try_emplace(rank, static_cast<int>(parties_.size()));
  if (is_new) parties_.push_back({&top, rank});
  return seat->second;
}

std::vector<int> Census::PartiesOf(const std::string& top,
                                   absl::Span<const int> ranks) {
  std::vector<int> parties;
  parties.reserve(ranks.size());
  for (const int rank : ranks) parties.push_back(PartyOf(top, rank));
  return parties;
}

void Census::Hear(const Situation& situation) {
  absl::flat_hash_map<absl::string_view, size_t> by_id;
  for (const GroupView& view : situation.groups) {
    if (!view.active()) continue;
    const v1::Generation& generation = view.group.generation();
    by_id[generation.id()] = generations_.size();
    Live& live = generations_.emplace_back(Live{&view});
    live.ranks.resize(generation.members_size());
    for (const v1::Member& member : generation.members()) {
      live.parties.push_back(PartyOf(view.top(), TopRank(member)));
      if (member.has_peer() && !member.left() &&
          situation.silent.contains(
              generation.peers(member.peer()).incarnation()))
        parties_[live.parties.back()].silent = true;
    }
  }
  for (const v1::Standing& standing : situation.standings) {
    const auto index = by_id.find(standing.generation_id());
    if (index == by_id.end()) continue;
    Live& live = generations_[index->second];
    live.standings.push_back(&standing);
    for (const v1::Standing::OfRank& rank : standing.ranks()) {
      if (rank.rank() < 0 || rank.rank() >= std::ssize(live.ranks)) continue;
      live.ranks[rank.rank()] = &rank;
      Party& party = parties_[live.parties[rank.rank()]];
      party.idle = std::min(party.idle, FromProto(rank.idle()));
      if (!rank.state().empty()) party.state = rank.state();
    }
  }
}

std::vector<int> Census::RanksOf(const std::vector<int>& parties) const {
  std::vector<int> ranks;
  ranks.reserve(parties.size());
  for (const int party : parties) ranks.push_back(parties_[party].rank);
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return ranks;
}

}  // namespace muster
