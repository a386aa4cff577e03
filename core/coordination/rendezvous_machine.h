#ifndef MUSTER_CORE_COORDINATION_RENDEZVOUS_MACHINE_H_
#define MUSTER_CORE_COORDINATION_RENDEZVOUS_MACHINE_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "core/coordination/group_state.h"
#include "core/coordination/leases.h"
#include "core/coordination/reply_log.h"

namespace muster {

// The Rendezvous and Workers services as a state machine; their protos are its
// manual. Not thread-safe.
class RendezvousMachine {
 public:
  // `new_id` makes the generations' ids and secrets.
  RendezvousMachine(ReplyLog& replies, GroupState::IdSource new_id)
      : replies_(replies), new_id_(std::move(new_id)) {}

  absl::StatusOr<v1::CreateGroupResponse> CreateGroup(
      const v1::CreateGroupRequest& request, Step& step);
  void JoinGroup(const v1::JoinGroupRequest& request,
                 Caller<v1::JoinGroupResponse> caller, Step& step);
  absl::StatusOr<v1::LeaveGroupResponse> LeaveGroup(
      const v1::LeaveGroupRequest& request, Step& step);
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

  // A worker's stream: its first message, each later one, and its end.
  absl::Status Attach(const v1::AttachRequest::Hello& hello,
                      WorkerStream stream, Step& step);
  void Receive(uint64_t stream_id, const v1::AttachRequest& message,
               Step& step);
  void Detach(uint64_t stream_id, Step& step);

  const Leases& leases() const { return leases_; }
  // Fails a group's generation and its claims, if there is such a group.
  void Abort(const std::string& job, const std::string& group,
             const v1::Fault& fault, Step& step);

  // Ends the leases and the claims that are due.
  void Tick(Step& step);
  // Fails a JoinGroup call if it still waits.
  void Fail(uint64_t call_id, const absl::Status& error, Step& step);
  // Fails all waiting calls and closes all streams.
  void FailAll(const absl::Status& error, Step& step);

  void Load(wire::v1::StoredGroup stored, absl::Time now);

 private:
  template <typename Request>
  absl::StatusOr<GroupState*> Find(const Request& request);
  absl::StatusOr<GroupState*> Add(const std::string& job,
                                  const std::string& name, int size,
                                  const v1::GroupOptions& options,
                                  bool declared, Step& step);
  void Remove(const std::string& key, Step& step);
  absl::StatusOr<GroupState*> Prepare(Claim& claim, Step& step);
  const GroupState* ParentOf(const v1::JoinGroupRequest& request) const;
  void Join(Claim claim, Step& step);
  void DropClaims(const std::function<bool(const Claim&)>& matches,
                  const absl::Status& error, Step& step);
  void DropClaimsOf(const std::string& incarnation, Step& step);
  void EndLeases(Step& step);

  ReplyLog& replies_;
  const GroupState::IdSource new_id_;
  Leases leases_;
  // By their rows' keys, and so by job and name.
  std::map<std::string, GroupState> groups_;
  // At least the groups that have claims.
  std::set<std::string> forming_;
};

}  // namespace muster

#endif  // MUSTER_CORE_COORDINATION_RENDEZVOUS_MACHINE_H_
