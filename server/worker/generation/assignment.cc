#include "server/worker/generation/assignment.h"

#include "core/work/fault.h"

namespace muster {

Layout LayoutOf(const v1::Generation& generation, int self) {
  Layout layout = {
      .ranks_of_worker = std::vector<std::vector<int>>(generation.peers_size()),
      .self = self};
  for (const v1::Member& member : generation.members()) {
    layout.worker_of_rank.push_back(member.peer());
    layout.ranks_of_worker[member.peer()].push_back(member.rank());
    layout.top_ranks.push_back(TopRank(member));
  }
  return layout;
}

PeerDirectory DirectoryOf(const v1::AttachResponse::Assignment& assignment,
                          int self) {
  PeerDirectory directory;
  directory.identity.set_job(assignment.group().job());
  directory.identity.set_group(assignment.group().name());
  directory.identity.set_generation_id(assignment.group().generation().id());
  directory.identity.set_secret(assignment.secret());
  directory.identity.set_peer(self);
  for (const v1::Peer& peer : assignment.group().generation().peers())
    directory.peers.push_back({peer.address(), peer.incarnation()});
  return directory;
}

v1::Seat SeatOf(const v1::Group& group, const Layout& layout, int rank) {
  v1::Seat seat;
  seat.set_rank(rank);
  seat.set_size(layout.size());
  seat.set_generation(group.generation().number());
  seat.set_generation_id(group.generation().id());
  *seat.mutable_options() = group.options();
  seat.set_worker(group.generation().peers(layout.self).name());
  seat.set_top_rank(layout.Top(rank));
  for (const int local : layout.local_ranks())
    seat.add_top_ranks_on_worker(layout.Top(local));
  if (group.has_elasticity()) *seat.mutable_elasticity() = group.elasticity();
  if (group.generation().has_committed_step())
    seat.set_committed_step(group.generation().committed_step());
  auto& runs = *seat.mutable_new_rank_runs();
  for (const v1::Member& member : group.generation().members()) {
    if (!member.is_new()) continue;
    if (runs.empty() || *runs.rbegin() != member.rank() - 1)
      runs.Resize(runs.size() + 2, member.rank());
    *runs.rbegin() = member.rank();
  }
  // A subgroup has no training state of its own, so only its parent can lose
  // it.
  seat.set_state_lost(!group.generation().has_parent() &&
                      seat.has_committed_step() && runs.size() == 2 &&
                      runs[0] == 0 && runs[1] == seat.size() - 1);
  return seat;
}

}  // namespace muster
