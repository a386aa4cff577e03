#include "client/cpp/group/joined_groups.h"

#include <pthread.h>

#include <map>
#include <tuple>

#include "client/cpp/common/launcher_note.h"
#include "core/base/text.h"

namespace muster {
namespace {

struct JoinedGroups {
  // The worker, the job, the group, and the rank unless the group is elastic.
  using Place = std::tuple<std::string, std::string, std::string, int>;

  static Place PlaceOf(const JoinState& join_state) {
    const v1::JoinGroupRequest& request = join_state.request;
    return {join_state.worker, request.job(), request.group(),
            request.has_elasticity() ? -1 : request.rank()};
  }

  absl::Mutex mutex;
  std::map<Place, std::weak_ptr<Membership>> members ABSL_GUARDED_BY(mutex);
  // Entries that have expired are dropped when there are this many.
  size_t sweep_at ABSL_GUARDED_BY(mutex) = 0;
};

JoinedGroups& OwnGroups() {
  static JoinedGroups* groups = [] {
    pthread_atfork(nullptr, nullptr, [] { groups = new JoinedGroups; });
    return new JoinedGroups;
  }();
  return *groups;
}

}  // namespace

absl::Status CheckNotJoined(const JoinState& join_state) {
  JoinedGroups& groups = OwnGroups();
  absl::ReleasableMutexLock lock(&groups.mutex);
  const auto found = groups.members.find(JoinedGroups::PlaceOf(join_state));
  const std::shared_ptr<Membership> earlier =
      found == groups.members.end() ? nullptr : found->second.lock();
  lock.Release();
  if (earlier == nullptr || !earlier->is_active()) return absl::OkStatus();
  return absl::AlreadyExistsError(
      absl::StrCat("this process is already rank ", earlier->seat().rank(),
                   " of group ", Quoted(join_state.request.group()),
                   "; call leave() on that group first (Leave() in C++), or go "
                   "on using it"));
}

void NoteJoined(Membership& membership) {
  if (const v1::Seat& seat = membership.seat(); seat.has_elasticity())
    TellLauncherSeat(
        absl::StrCat("rank ", seat.rank(), " of group ",
                     Quoted(membership.join_state().request.group()),
                     " in generation ", seat.generation()));
  JoinedGroups& groups = OwnGroups();
  absl::MutexLock lock(&groups.mutex);
  if (groups.members.size() >= groups.sweep_at) {
    std::erase_if(groups.members,
                  [](const auto& entry) { return entry.second.expired(); });
    groups.sweep_at = 2 * groups.members.size();
  }
  groups.members[JoinedGroups::PlaceOf(membership.join_state())] =
      membership.weak_from_this();
}

}  // namespace muster
