#ifndef MUSTER_SERVER_COORDINATOR_STATE_JOB_KEEPER_H_
#define MUSTER_SERVER_COORDINATOR_STATE_JOB_KEEPER_H_

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "server/coordinator/state/rendezvous/group_table.h"
#include "server/coordinator/state/store/store_machine.h"

namespace muster {

// Removes a job's data when the job is deleted or the data expires.
//
// In a job with a user-chosen name, the user's keys and declared groups are
// kept until the job is deleted or has been unused for Policy::keep_jobs.
// Everything else is a leftover, and is kept for Policy::keep_leftovers. Not
// thread-safe.
class JobKeeper {
 public:
  JobKeeper(const Policy& policy, KeySpace& keys, GroupTable& groups,
            IdempotencyCache& replies, StoreMachine& store)
      : policy_(policy),
        keys_(keys),
        groups_(groups),
        replies_(replies),
        store_(store) {}

  absl::StatusOr<v1::DeleteJobResponse> DeleteJob(
      const v1::DeleteJobRequest& request, Step& step);

  // Removes data that has been unused for too long. Returns the jobs that lost
  // groups or all their keys. `called` lists the jobs that had calls since the
  // previous sweep. The time before a job's first sweep does not count as
  // unused.
  std::vector<std::string> Sweep(const std::set<std::string>& called,
                                 Step& step);
  // Deletes the next few keys of the meetings that have expired.
  void Tick(Step& step);

  // Takes over the times of last use from the keeper that this one replaces.
  void ContinueFrom(JobKeeper& earlier);

 private:
  // A job and an id.
  using Meeting = std::pair<std::string, std::string>;

  void NoteUse(const std::set<std::string>& called, absl::Time now);
  void ExpireMeetings(Step& step);
  bool RemoveLeftovers(const std::string& job, Step& step);
  void ClearJob(const std::string& job, Step& step);

  const Policy policy_;
  KeySpace& keys_;
  GroupTable& groups_;
  IdempotencyCache& replies_;
  StoreMachine& store_;
  std::map<std::string, absl::Time> last_used_;
  // The last time at which each meeting was the latest of its group while its
  // job was in use.
  std::map<Meeting, absl::Time> last_current_;
  std::set<Meeting> expired_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_JOB_KEEPER_H_
