#ifndef MUSTER_CORE_COORDINATION_DURABLE_STATE_H_
#define MUSTER_CORE_COORDINATION_DURABLE_STATE_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "core/coordination/dispatch_machine.h"
#include "core/coordination/rendezvous_machine.h"
#include "core/coordination/store_machine.h"
#include "core/coordination/worker_machine.h"

namespace muster {

// All that the coordinator stores, with the machines that change it. Each step
// starts with leases.Advance().
class DurableState {
 public:
  explicit DurableState(const GroupState::IdSource& new_id,
                        const Policy& policy = {})
      : keys(policy),
        leases(policy.lease),
        groups(policy, leases, new_id),
        rendezvous(leases, groups, replies, new_id),
        dispatch(rendezvous, new_id),
        keep_jobs_(policy.keep_jobs) {}

  // Takes the stored rows in the order of their keys.
  absl::Status Load(absl::string_view key, absl::string_view value);

  // Ends whatever has timed out.
  void Tick(Step& step);
  // Fails all waiting calls, and closes all streams.
  void FailAll(const absl::Status& error, Step& step);
  // Drops old replies, and removes and returns the jobs that have been out of
  // use for too long. `called` has those with calls since the last time. The
  // time before a job's first sweep does not count.
  std::vector<std::string> Sweep(const std::set<std::string>& called,
                                 Step& step);

  ReplyLog replies;
  KeySpace keys;
  Leases leases;
  GroupTable groups;
  StoreMachine store{keys, replies};
  RendezvousMachine rendezvous;
  WorkerMachine workers{leases, groups, rendezvous};
  DispatchMachine dispatch;

 private:
  const absl::Duration keep_jobs_;
  std::map<std::string, absl::Time> last_used_;
};

}  // namespace muster

#endif  // MUSTER_CORE_COORDINATION_DURABLE_STATE_H_
