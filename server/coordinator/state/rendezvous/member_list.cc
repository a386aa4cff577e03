#include "server/coordinator/state/rendezvous/member_list.h"

#include <algorithm>

namespace muster {

void MemberList::Index() {
  by_id_.clear();
  by_lineage_.clear();
  left_ = gone_ = finished_ = out_of_touch_ = 0;
  for (const v1::Member& member : members()) {
    by_id_[member.id()] = member.rank();
    by_lineage_[member.lineage()] = member.rank();
    left_ += member.left() ? 1 : 0;
    Count(member, 1);
  }
}

void MemberList::Count(const v1::Member& member, int sign) {
  gone_ += member.gone() ? sign : 0;
  finished_ += member.finished() ? sign : 0;
  out_of_touch_ += member.out_of_touch() ? sign : 0;
}

const v1::Member* MemberList::In(const RankIndex& index,
                                 const std::string& id) const {
  const auto found = index.find(id);
  return found == index.end() ? nullptr : &members()[found->second];
}

std::vector<int> MemberList::RanksOn(const std::string& incarnation) const {
  std::vector<int> ranks;
  const auto& peers = group_.generation().peers();
  const auto peer =
      std::find_if(peers.begin(), peers.end(), [&](const v1::Peer& other) {
        return other.incarnation() == incarnation;
      });
  if (peer == peers.end()) return ranks;
  for (const v1::Member& member : members()) {
    if (member.peer() == peer - peers.begin() &&
        !(member.left() && member.gone()))
      ranks.push_back(member.rank());
  }
  return ranks;
}

void MemberList::MarkLeft(int rank) {
  if (members()[rank].left()) return;
  group_.mutable_generation()->mutable_members(rank)->set_left(true);
  ++left_;
}

void MemberList::MarkGone(int rank, Departure how) {
  v1::Member& member = *group_.mutable_generation()->mutable_members(rank);
  if (member.gone() && !member.out_of_touch()) return;
  Count(member, -1);
  member.set_gone(true);
  member.set_finished(how == Departure::kFinished);
  member.set_out_of_touch(how == Departure::kOutOfTouch);
  Count(member, 1);
}

}  // namespace muster
