#ifndef MUSTER_SERVER_COORDINATOR_STATE_WORKERS_WATCH_MACHINE_H_
#define MUSTER_SERVER_COORDINATOR_STATE_WORKERS_WATCH_MACHINE_H_

#include <string>
#include <utility>

#include "server/coordinator/state/rendezvous/rendezvous_machine.h"

namespace muster {

// Keeps the groups of watched jobs, from what their workers announce.
//
// Watched ranks never wait for the coordinator, so they cannot agree on a
// generation. Instead, a new generation begins when a process takes the rank of
// another one, or when all known ranks are gone. Workers repeat their
// announcements, so only the top group and faults are stored. Not thread-safe.
class WatchMachine {
 public:
  WatchMachine(const Leases& leases, GroupTable& groups,
               const RendezvousMachine& rendezvous, GroupState::IdSource new_id)
      : leases_(leases),
        groups_(groups),
        rendezvous_(rendezvous),
        new_id_(std::move(new_id)) {}

  // Ignores news that is invalid or outdated, or that exceeds a limit.
  void Announce(const v1::WatchedRank& news, const v1::Peer& worker,
                Step& step);
  // A worker is lost, or has attached again and will repeat its announcements.
  void Lose(const std::string& incarnation, Step& step);
  // Ends the job's watched groups if none of their ranks is left. An exit does
  // not do that by itself, because it must first be diagnosed.
  void EndIfDeserted(const std::string& job, Step& step);

 private:
  // Returns the top group that the rank belongs in, or null.
  GroupState* FindWorld(const v1::WatchedRank& news, Step& step);
  GroupState* StartGeneration(const v1::WatchedRank& news, int64_t number,
                              Step& step);
  void AddGroup(const v1::WatchedRank& news, const v1::WatchedGroup& made,
                GroupState& world, Step& step);
  std::vector<GroupState*> WatchedGroupsOf(const std::string& job);
  void SetActive(const std::string& job, bool active, Step& step);

  const Leases& leases_;
  GroupTable& groups_;
  const RendezvousMachine& rendezvous_;
  const GroupState::IdSource new_id_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_WORKERS_WATCH_MACHINE_H_
