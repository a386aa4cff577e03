#ifndef MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_RENDEZVOUS_MACHINE_H_
#define MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_RENDEZVOUS_MACHINE_H_

#include <cstdint>
#include <string>
#include <utility>

#include "server/coordinator/state/base/idempotency_cache.h"
#include "server/coordinator/state/rendezvous/group_table.h"
#include "server/coordinator/state/rendezvous/leases.h"

namespace muster {

// Implements the Rendezvous service as a state machine. rendezvous.proto
// documents the calls. Not thread-safe.
class RendezvousMachine {
 public:
  RendezvousMachine(const Leases& leases, GroupTable& groups,
                    IdempotencyCache& replies, GroupState::IdSource new_id)
      : leases_(leases),
        groups_(groups),
        replies_(replies),
        new_id_(std::move(new_id)) {}

  absl::StatusOr<v1::CreateGroupResponse> CreateGroup(
      const v1::CreateGroupRequest& request, Step& step);
  void JoinGroup(const v1::JoinGroupRequest& request,
                 Caller<v1::JoinGroupResponse> caller, Step& step);
  absl::StatusOr<v1::LeaveGroupResponse> LeaveGroup(
      const v1::LeaveGroupRequest& request, Step& step);
  absl::StatusOr<v1::PollGroupResponse> PollGroup(
      const v1::PollGroupRequest& request, Step& step);
  void Commit(const v1::CommitRequest& request,
              Caller<v1::CommitResponse> caller, Step& step);
  absl::StatusOr<v1::GetGroupResponse> GetGroup(
      const v1::GetGroupRequest& request, Step& step);
  absl::StatusOr<v1::ListGroupsResponse> ListGroups(
      const v1::ListGroupsRequest& request, Step& step);
  absl::StatusOr<v1::UpdateGroupOptionsResponse> UpdateGroupOptions(
      const v1::UpdateGroupOptionsRequest& request, Step& step);
  absl::StatusOr<v1::AbortGroupResponse> AbortGroup(
      const v1::AbortGroupRequest& request, Step& step);
  absl::StatusOr<v1::DeleteGroupResponse> DeleteGroup(
      const v1::DeleteGroupRequest& request, Step& step);
  absl::StatusOr<v1::ListWorkersResponse> ListWorkers(
      const v1::ListWorkersRequest& request, Step& step);

  // Returns the workers, sorted by name.
  std::vector<v1::Worker> Workers() const;
  const Leases& leases() const { return leases_; }
  // Returns an error while the coordinator refuses writes.
  absl::Status Writable(const Step& step) const {
    return replies_.Writable(step.now);
  }
  // Handles a claim, which comes either from JoinGroup() or through a worker.
  void Join(JoinClaim claim, Step& step);
  // Fails a group's generation and its claims, if there is such a group.
  void Abort(const std::string& job, const std::string& group,
             const v1::Fault& fault, Step& step);

  // Times out the claims and the votes whose deadlines have passed.
  void Tick(Step& step);
  // Fails a call if it still waits.
  void Fail(uint64_t call_id, const absl::Status& error, Step& step);
  void FailAll(const absl::Status& error, Step& step);

 private:
  absl::StatusOr<GroupState*> Prepare(JoinClaim& claim, Step& step);

  const Leases& leases_;
  GroupTable& groups_;
  IdempotencyCache& replies_;
  const GroupState::IdSource new_id_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_RENDEZVOUS_MACHINE_H_
