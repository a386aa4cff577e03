#ifndef MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_GROUP_TABLE_H_
#define MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_GROUP_TABLE_H_

#include <map>
#include <set>
#include <string>
#include <utility>

#include "core/base/text.h"
#include "core/protocol/requests.h"
#include "server/coordinator/state/base/policy.h"
#include "server/coordinator/state/rendezvous/group_state.h"

namespace muster {

// All jobs' groups, within their bounds.
class GroupTable {
 public:
  // By their rows' keys, and so by job and name.
  using Groups = std::map<std::string, GroupState>;
  using Subset =
      std::set<GroupState*, bool (*)(const GroupState*, const GroupState*)>;

  GroupTable(const Policy& policy, const Leases& leases,
             GroupState::IdSource new_id)
      : job_limit_(policy.job_groups),
        leases_(leases),
        new_id_(std::move(new_id)) {}

  Groups& all() { return groups_; }
  bool HasJob(const std::string& job) const { return counts_.contains(job); }
  // In the order of their names.
  std::vector<const GroupState*> OfJob(const std::string& job) const;
  // Null if there is none.
  GroupState* Find(const std::string& job, const std::string& name);
  // The group that a request names.
  template <typename Request>
  absl::StatusOr<GroupState*> Find(const Request& request) {
    MUSTER_RETURN_IF_ERROR(CheckName("job", request.job()));
    MUSTER_RETURN_IF_ERROR(CheckName("group", request.group()));
    if (GroupState* group = Find(request.job(), request.group())) return group;
    return absl::NotFoundError(absl::StrCat("job ", Quoted(request.job()),
                                            " has no group ",
                                            Quoted(request.group())));
  }

  // Makes room by dropping a group that is only a record.
  absl::StatusOr<GroupState*> Add(v1::Group group, Step& step);
  GroupState& Load(wire::v1::StoredGroup stored);
  // Nobody may be waiting on them.
  void Remove(const GroupState& group, Step& step);
  void RemoveJob(const std::string& job, Step& step);

  // At least the groups that have claims or votes.
  Subset& pending() { return pending_; }

 private:
  // By name, so that a replay visits them in the same order.
  static bool Precedes(const GroupState* a, const GroupState* b);
  bool DropIdle(const std::string& prefix, Step& step);

  const int64_t job_limit_;
  const Leases& leases_;
  const GroupState::IdSource new_id_;
  Groups groups_;
  std::map<std::string, int64_t> counts_;
  Subset pending_{Precedes};
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_GROUP_TABLE_H_
