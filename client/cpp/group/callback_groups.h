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

// Manages the subgroups that run the collectives which callbacks start.
//
// Callbacks race with the program's own threads, and the callbacks of one
// CallbackList race with those of another. Each list therefore needs its own
// sequence of collectives. When a list first needs one, it gets a subgroup that
// contains all of the group's ranks. Thread-safe.
class CallbackGroups {
 public:
  explicit CallbackGroups(Membership& group) : group_(group) {}

  // Waits until `ticket` is the first of `list`. Fails if that list makes no
  // progress for `timeout`, or if the group ends.
  absl::Status AwaitTurn(const CallbackTicket& ticket, const CallbackList& list,
                         absl::Duration timeout) const;

  // Returns the subgroup for `list`. Only the callback whose ticket is first
  // may call this. The first call for a list waits for the other ranks.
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
  // Leaves the subgroups whose lists have been destroyed.
  void LeaveUnused();
  std::vector<Entry> entries();

  Membership& group_;
  absl::Mutex mutex_;
  std::vector<Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_GROUP_CALLBACK_GROUPS_H_
