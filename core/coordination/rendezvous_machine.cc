#include "core/coordination/rendezvous_machine.h"

#include <algorithm>
#include <vector>

#include "absl/strings/match.h"
#include "core/base/net.h"
#include "core/coordination/subgroups.h"
#include "core/dispatch/operator.h"
#include "core/transport/handshake.h"
#include "core/work/fault.h"

namespace muster {
namespace {

constexpr size_t kMaxGroups = 65536;
constexpr absl::Duration kDefaultTimeout = absl::Minutes(30);
constexpr char kBackend[] = "gloo";

template <typename Request>
absl::StatusOr<std::string> KeyOf(const Request& request) {
  MUSTER_RETURN_IF_ERROR(CheckName("job", request.job()));
  MUSTER_RETURN_IF_ERROR(CheckName("group", request.group()));
  return RowKey(RowKind::kGroup, request.job(), request.group());
}

absl::Status CheckOptions(const v1::GroupOptions& options) {
  if (!options.backend().empty() && options.backend() != kBackend) {
    return Invalid("backend is ", Quoted(options.backend()),
                   ", but the only one is ", Quoted(kBackend));
  }
  return options.has_timeout() ? CheckTimeout(FromProto(options.timeout()))
                               : absl::OkStatus();
}

absl::Status CheckSize(int size) {
  return size >= 1 && size <= kMaxGroupSize
             ? absl::OkStatus()
             : Invalid("size is ", size, "; it must be from 1 to ",
                       kMaxGroupSize);
}

}  // namespace

template <typename Request>
absl::StatusOr<GroupState*> RendezvousMachine::Find(const Request& request) {
  MUSTER_ASSIGN_OR_RETURN(const std::string key, KeyOf(request));
  const auto found = groups_.find(key);
  if (found != groups_.end()) return &found->second;
  return absl::NotFoundError(absl::StrCat("job ", Quoted(request.job()),
                                          " has no group ",
                                          Quoted(request.group())));
}

absl::StatusOr<GroupState*> RendezvousMachine::Add(
    const std::string& job, const std::string& name, int size,
    const v1::GroupOptions& options, bool declared, Step& step) {
  MUSTER_RETURN_IF_ERROR(CheckSize(size));
  if (groups_.size() >= kMaxGroups) {
    // A group that nobody declared, is in or waits for is only a record.
    const auto idle =
        std::find_if(groups_.begin(), groups_.end(), [](const auto& entry) {
          return !entry.second.record().declared() && !entry.second.active() &&
                 entry.second.claims() == 0;
        });
    if (idle == groups_.end())
      return absl::ResourceExhaustedError(
          absl::StrCat(kMaxGroups, " groups are in use already"));
    Remove(idle->first, step);
  }
  wire::v1::StoredGroup stored;
  v1::Group& group = *stored.mutable_group();
  group.set_job(job);
  group.set_name(name);
  group.set_size(size);
  group.set_state(v1::Group::STATE_FORMING);
  group.set_declared(declared);
  group.mutable_options()->set_backend(kBackend);
  *group.mutable_options()->mutable_timeout() =
      options.has_timeout() ? options.timeout() : ToProto(kDefaultTimeout);
  return &groups_
              .try_emplace(RowKey(RowKind::kGroup, job, name),
                           std::move(stored), leases_, new_id_)
              .first->second;
}

void RendezvousMachine::Remove(const std::string& key, Step& step) {
  step.writes.push_back({key, std::nullopt});
  forming_.erase(key);
  groups_.erase(step.writes.back().key);
}

void RendezvousMachine::Load(wire::v1::StoredGroup stored, absl::Time now) {
  std::string key =
      RowKey(RowKind::kGroup, stored.group().job(), stored.group().name());
  const GroupState& group =
      groups_.try_emplace(std::move(key), std::move(stored), leases_, new_id_)
          .first->second;
  if (!group.active()) return;
  for (const v1::Peer& peer : group.record().generation().peers())
    leases_.Expect(peer, now);
}

absl::StatusOr<v1::CreateGroupResponse> RendezvousMachine::CreateGroup(
    const v1::CreateGroupRequest& request, Step& step) {
  return replies_.Once<v1::CreateGroupResponse>(
      request, step, [&]() -> absl::StatusOr<v1::CreateGroupResponse> {
        MUSTER_ASSIGN_OR_RETURN(const std::string key, KeyOf(request));
        MUSTER_RETURN_IF_ERROR(CheckOptions(request.options()));
        if (groups_.contains(key)) {
          return absl::AlreadyExistsError(
              absl::StrCat("job ", Quoted(request.job()), " has a group ",
                           Quoted(request.group()), " already"));
        }
        MUSTER_ASSIGN_OR_RETURN(
            const GroupState* group,
            Add(request.job(), request.group(), request.size(),
                request.options(), /*declared=*/true, step));
        group->Save(step);
        v1::CreateGroupResponse response;
        *response.mutable_group() = group->record();
        return response;
      });
}

absl::StatusOr<GroupState*> RendezvousMachine::Prepare(Claim& claim,
                                                       Step& step) {
  v1::JoinGroupRequest& request = claim.request;
  MUSTER_ASSIGN_OR_RETURN(const std::string key, KeyOf(request));
  MUSTER_ASSIGN_OR_RETURN(const absl::Duration timeout, TimeoutOf(request));
  MUSTER_RETURN_IF_ERROR(CheckOptions(request.options()));
  MUSTER_RETURN_IF_ERROR(CheckId("member_id", request.member_id()));
  if (request.size() != 0) MUSTER_RETURN_IF_ERROR(CheckSize(request.size()));
  if (!request.process().host().empty())
    MUSTER_RETURN_IF_ERROR(CheckName("process.host", request.process().host()));
  if (request.rank() < 0)
    return Invalid("rank is ", request.rank(), "; it must not be negative");
  if (request.member_id().empty()) request.set_member_id(new_id_());
  claim.deadline = step.now + timeout;
  if (request.has_parent())
    MUSTER_RETURN_IF_ERROR(PlaceInParent(claim, ParentOf(request)));

  absl::StatusOr<GroupState*> group = Find(request);
  if (!group.ok())
    group = Add(request.job(), request.group(), request.size(), {},
                /*declared=*/false, step);
  if (group.ok()) forming_.insert(key);
  return group;
}

const GroupState* RendezvousMachine::ParentOf(
    const v1::JoinGroupRequest& request) const {
  const auto found = groups_.find(
      RowKey(RowKind::kGroup, request.job(), request.parent().group()));
  return found == groups_.end() ? nullptr : &found->second;
}

void RendezvousMachine::Abort(const std::string& job, const std::string& group,
                              const v1::Fault& fault, Step& step) {
  if (const auto found = groups_.find(RowKey(RowKind::kGroup, job, group));
      found != groups_.end())
    found->second.Abort(fault, step);
}

void RendezvousMachine::Join(Claim claim, Step& step) {
  const absl::StatusOr<GroupState*> group = Prepare(claim, step);
  if (!group.ok()) return Refuse(claim, group.status(), leases_, step);
  (*group)->Join(std::move(claim), step);
}

void RendezvousMachine::JoinGroup(const v1::JoinGroupRequest& request,
                                  Caller<v1::JoinGroupResponse> caller,
                                  Step& step) {
  Join({.request = request, .caller = std::move(caller)}, step);
}

absl::StatusOr<v1::LeaveGroupResponse> RendezvousMachine::LeaveGroup(
    const v1::LeaveGroupRequest& request, Step& step) {
  MUSTER_ASSIGN_OR_RETURN(GroupState * group, Find(request));
  MUSTER_RETURN_IF_ERROR(
      group->Leave(request.member_id(), /*through_worker=*/false, step));
  return v1::LeaveGroupResponse();
}

absl::StatusOr<v1::GetGroupResponse> RendezvousMachine::GetGroup(
    const v1::GetGroupRequest& request, Step& /*step*/) {
  MUSTER_ASSIGN_OR_RETURN(const GroupState* group, Find(request));
  v1::GetGroupResponse response;
  *response.mutable_group() = group->Describe(/*with_members=*/true);
  return response;
}

absl::StatusOr<v1::ListGroupsResponse> RendezvousMachine::ListGroups(
    const v1::ListGroupsRequest& request, Step& /*step*/) {
  MUSTER_ASSIGN_OR_RETURN(const int page_size, PageSizeOf(request));
  MUSTER_ASSIGN_OR_RETURN(const std::string start, PageStartOf(request));
  const std::string prefix =
      request.job().empty() ? "" : RowKey(RowKind::kGroup, request.job(), "");
  v1::ListGroupsResponse response;
  for (auto entry = groups_.lower_bound(std::max(start, prefix));
       entry != groups_.end() && absl::StartsWith(entry->first, prefix);
       ++entry) {
    if (response.groups_size() == page_size) {
      response.set_next_page_token(PageToken(entry->first));
      break;
    }
    *response.add_groups() = entry->second.Describe(/*with_members=*/false);
  }
  return response;
}

absl::StatusOr<v1::UpdateGroupOptionsResponse>
RendezvousMachine::UpdateGroupOptions(
    const v1::UpdateGroupOptionsRequest& request, Step& step) {
  return replies_.Once<v1::UpdateGroupOptionsResponse>(
      request, step, [&]() -> absl::StatusOr<v1::UpdateGroupOptionsResponse> {
        MUSTER_ASSIGN_OR_RETURN(GroupState * group, Find(request));
        MUSTER_RETURN_IF_ERROR(CheckOptions(request.options()));
        if (request.options().has_timeout())
          group->SetTimeout(request.options().timeout(), step);
        v1::UpdateGroupOptionsResponse response;
        *response.mutable_options() = group->record().options();
        return response;
      });
}

absl::StatusOr<v1::AbortGroupResponse> RendezvousMachine::AbortGroup(
    const v1::AbortGroupRequest& request, Step& step) {
  return replies_.Once<v1::AbortGroupResponse>(
      request, step, [&]() -> absl::StatusOr<v1::AbortGroupResponse> {
        MUSTER_ASSIGN_OR_RETURN(GroupState * group, Find(request));
        const std::string reason =
            request.reason().empty()
                ? ""
                : absl::StrCat(" (", Printable(request.reason()), ")");
        group->Abort(
            MakeFault(v1::Fault::KIND_ABORTED, {},
                      "the group was aborted through the coordinator" + reason),
            step);
        // Even with nothing to abort, so that a retry spares the next
        // generation.
        group->Save(step);
        return v1::AbortGroupResponse();
      });
}

absl::StatusOr<v1::DeleteGroupResponse> RendezvousMachine::DeleteGroup(
    const v1::DeleteGroupRequest& request, Step& step) {
  return replies_.Once<v1::DeleteGroupResponse>(
      request, step, [&]() -> absl::StatusOr<v1::DeleteGroupResponse> {
        MUSTER_ASSIGN_OR_RETURN(GroupState * group, Find(request));
        group->Abort(
            MakeFault(v1::Fault::KIND_ABORTED, {}, "the group was deleted"),
            step);
        Remove(RowKey(RowKind::kGroup, request.job(), request.group()), step);
        return v1::DeleteGroupResponse();
      });
}

absl::StatusOr<v1::ListWorkersResponse> RendezvousMachine::ListWorkers(
    const v1::ListWorkersRequest& request, Step& step) {
  MUSTER_ASSIGN_OR_RETURN(const int page_size, PageSizeOf(request));
  MUSTER_ASSIGN_OR_RETURN(const std::string start, PageStartOf(request));
  absl::flat_hash_map<std::string, int> ranks;
  for (const auto& [key, group] : groups_) {
    if (!group.active()) continue;
    const v1::Generation& generation = group.record().generation();
    for (const v1::Member& member : generation.members()) {
      if (member.has_peer() && !member.left())
        ++ranks[generation.peers(member.peer()).incarnation()];
    }
  }
  std::map<std::string, const Leases::Lease*> by_name;
  for (const auto& [incarnation, lease] : leases_.all())
    by_name[lease.peer.name()] = &lease;
  v1::ListWorkersResponse response;
  for (auto entry = by_name.lower_bound(start); entry != by_name.end();
       ++entry) {
    if (response.workers_size() == page_size) {
      response.set_next_page_token(PageToken(entry->first));
      break;
    }
    const Leases::Lease& lease = *entry->second;
    v1::Worker& worker = *response.add_workers();
    *worker.mutable_peer() = lease.peer;
    worker.set_connected(lease.stream.has_value());
    *worker.mutable_lease_left() =
        ToProto(std::max(lease.end - step.now, absl::ZeroDuration()));
    worker.set_ranks(ranks[lease.peer.incarnation()]);
  }
  return response;
}

absl::Status RendezvousMachine::Attach(const v1::AttachRequest::Hello& hello,
                                       WorkerStream stream, Step& step) {
  if (hello.peer_version() != kPeerVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("the worker speaks version ", hello.peer_version(),
                     " of the peer protocol, and this cluster ", kPeerVersion));
  }
  const v1::Peer& peer = hello.peer();
  MUSTER_RETURN_IF_ERROR(CheckName("the worker's name", peer.name()));
  MUSTER_RETURN_IF_ERROR(CheckName("incarnation", peer.incarnation()));
  MUSTER_RETURN_IF_ERROR(Address::ParseNumeric(peer.address()).status());
  if (!peer.grpc_address().empty())
    MUSTER_RETURN_IF_ERROR(CheckName("grpc_address", peer.grpc_address()));
  // Before the new stream is there to get the refusals.
  DropClaimsOf(peer.incarnation(), step);
  MUSTER_RETURN_IF_ERROR(leases_.Connect(peer, std::move(stream), step));
  EndLeases(step);

  auto welcome = std::make_shared<v1::AttachResponse>();
  *welcome->mutable_welcome()->mutable_lease() = ToProto(kLease);
  leases_.Send(peer.incarnation(), std::move(welcome), step);
  const absl::flat_hash_set<std::string> member_ids(hello.member_ids().begin(),
                                                    hello.member_ids().end());
  for (auto& [key, group] : groups_)
    group.Resync(peer.incarnation(), member_ids, step);
  return absl::OkStatus();
}

void RendezvousMachine::Receive(uint64_t stream_id,
                                const v1::AttachRequest& message, Step& step) {
  Leases::Lease* lease = leases_.Renew(stream_id, step.now);
  if (lease == nullptr) return;
  if (message.has_join()) {
    Join({.request = message.join(), .worker = lease->peer}, step);
  } else if (message.has_leave()) {
    if (const auto group = Find(message.leave()); group.ok())
      (*group)
          ->Leave(message.leave().member_id(), /*through_worker=*/true, step)
          .IgnoreError();
  } else if (message.has_update_options()) {
    UpdateGroupOptions(message.update_options(), step).IgnoreError();
  } else if (message.has_fault()) {
    const auto group = Find(message.fault());
    if (group.ok() &&
        (*group)->record().generation().id() == message.fault().generation_id())
      (*group)->Fail(message.fault().fault(), step);
  } else if (message.has_goodbye()) {
    lease->end = absl::InfinitePast();
    EndLeases(step);
  }
}

void RendezvousMachine::Detach(uint64_t stream_id, Step& step) {
  Leases::Lease* lease = leases_.Renew(stream_id, step.now);
  if (lease == nullptr) return;
  leases_.Disconnect(*lease, absl::OkStatus(), step);
  DropClaimsOf(lease->peer.incarnation(), step);
}

void RendezvousMachine::EndLeases(Step& step) {
  for (const v1::Peer& worker : leases_.TakeEnded(step)) {
    DropClaimsOf(worker.incarnation(), step);
    for (auto& [key, group] : groups_) {
      std::vector<int> ranks = group.RanksOn(worker.incarnation());
      if (ranks.empty()) continue;
      for (int& rank : ranks)
        rank = TopRank(group.record().generation().members(rank));
      group.Fail(MakeFault(v1::Fault::KIND_DEAD, std::move(ranks),
                           absl::StrCat("the lease of worker ",
                                        Quoted(worker.name()), " has ended")),
                 step);
    }
  }
}

void RendezvousMachine::Tick(Step& step) {
  EndLeases(step);
  std::erase_if(forming_, [&](const std::string& key) {
    GroupState& group = groups_.at(key);
    group.ExpireClaims(step);
    if (const Claim* claim = group.first_claim();
        claim != nullptr && claim->request.has_parent()) {
      if (const absl::Status status =
              CheckParent(claim->request, ParentOf(claim->request));
          !status.ok())
        group.DropClaims([](const Claim&) { return true; }, status, step);
    }
    return group.claims() == 0;
  });
}

void RendezvousMachine::DropClaims(
    const std::function<bool(const Claim&)>& matches, const absl::Status& error,
    Step& step) {
  for (const std::string& key : forming_)
    groups_.at(key).DropClaims(matches, error, step);
}

void RendezvousMachine::DropClaimsOf(const std::string& incarnation,
                                     Step& step) {
  DropClaims(
      [&](const Claim& claim) {
        return claim.worker.has_value() &&
               claim.worker->incarnation() == incarnation;
      },
      absl::UnavailableError("the worker's stream has ended"), step);
}

void RendezvousMachine::Fail(uint64_t call_id, const absl::Status& error,
                             Step& step) {
  DropClaims(
      [&](const Claim& claim) {
        return !claim.worker.has_value() && claim.caller.id == call_id;
      },
      error, step);
}

void RendezvousMachine::FailAll(const absl::Status& error, Step& step) {
  // The streams go first: workers are to claim again, not to be refused.
  leases_.DisconnectAll(error, step);
  DropClaims([](const Claim&) { return true; }, error, step);
}

}  // namespace muster
