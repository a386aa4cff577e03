#ifndef MUSTER_CLIENT_CPP_GROUP_CALLBACK_GROUPS_H_
#define MUSTER_CLIENT_CPP_GROUP_CALLBACK_GROUPS_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "muster/internal/callback_order.h"

namespace muster {

class Membership;

// The subgroups in which a group runs the collectives that callbacks start.
//
// Callbacks race with the program's own threads, and those of one CallbackList
// race with those of another. So each list needs a sequence of its own, and
// gets a subgroup of all the group's ranks when it first needs one.
// Thread-safe.
class CallbackGroups {
 public:
  explicit CallbackGroups(Membership& group) : group_(group) {}

  // Waits until `ticket` is the first of `list`. Fails if that list makes no
  // progress for `timeout`, or if the group ends.
  absl::Status AwaitTurn(const CallbackTicket& ticket, const CallbackList& list,
                         absl::Duration timeout) const;

  // The subgroup for `list`, for the callback that has its turn. The first call
  // waits for the other ranks.
  absl::StatusOr<std::shared_ptr<Membership>> Get(
      const std::shared_ptr<CallbackList>& list, absl::Duration timeout);

  void SetTimeout(absl::Duration timeout);
  // Leaves all the subgroups. The group must not be active any more.
  void Leave();

 private:
  struct Entry {
    std::weak_ptr<CallbackList> list;
    std::shared_ptr<Membership> subgroup;
  };

  absl::StatusOr<std::shared_ptr<Membership>> Join(const CallbackList& list,
                                                   absl::Duration timeout);
  // Leaves the subgroups whose lists are gone.
  void LeaveUnused();
  std::vector<Entry> entries();

  Membership& group_;
  absl::Mutex mutex_;
  std::vector<Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_GROUP_CALLBACK_GROUPS_H_
