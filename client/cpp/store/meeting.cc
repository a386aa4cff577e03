// The calls of Store that use the Rendezvous service. A meeting is a generation
// of a group.

#include <unistd.h>
#include <algorithm>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "client/cpp/common/coordinator_client.h"
#include "client/cpp/store/undo_queue.h"
#include "core/base/clock.h"
#include "core/base/process.h"
#include "core/base/secret.h"
#include "core/base/status.h"
#include "core/protocol/requests.h"
#include "muster/store.h"
#include "muster/v1/rendezvous.grpc.pb.h"

namespace muster {
namespace {

using RendezvousStub = v1::Rendezvous::Stub;

// In groups up to this size, callers without a rank try the lowest rank first,
// so they get ranks in their order of arrival.
constexpr int kFewRanks = 16;

template <typename Request>
Request MeetingRequest(const std::string& job, const std::string& group) {
  Request request;
  request.set_job(job);
  request.set_group(kMeetingPrefix + group);
  return request;
}

v1::JoinGroupRequest NewClaim(const std::string& job,
                              const std::string& group) {
  auto request = MeetingRequest<v1::JoinGroupRequest>(job, group);
  request.set_member_id(RandomId());
  request.mutable_process()->set_host(HostName());
  request.mutable_process()->set_pid(getpid());
  return request;
}

}  // namespace

// Cancelling a call normally drops its claim. An explicit leave is needed in
// case the generation has formed in the meantime.
void Store::WithdrawClaim(const std::string& group,
                          const std::string& member_id) const {
  auto request = MeetingRequest<v1::LeaveGroupRequest>(job_, group);
  request.set_member_id(member_id);
  undo_queue_->Start([client = client_, request](absl::Duration timeout) {
    const absl::Status status =
        client->Call(&RendezvousStub::LeaveGroup, request, timeout).status();
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  });
}

absl::StatusOr<Store::Meeting> Store::Meet(const std::string& group, int size,
                                           std::optional<int> rank) const {
  const absl::Time deadline = Now() + timeout_;
  Cancellation cancellation(cancelled_);
  undo_queue_->Await(timeout_, cancellation);
  MUSTER_RETURN_IF_ERROR(cancellation.status());
  const auto leave = [&](const std::string& member_id) {
    auto request = MeetingRequest<v1::LeaveGroupRequest>(job_, group);
    request.set_member_id(member_id);
    return client_
        ->Call(&RendezvousStub::AsyncLeaveGroup, request, timeout_,
               cancellation)
        .status();
  };
  v1::JoinGroupRequest request = NewClaim(job_, group);
  request.set_size(size);
  request.set_rank(rank.value_or(
      size <= kFewRanks ? 0 : static_cast<int>(std::random_device()() % size)));
  const absl::Cleanup withdraw_if_cancelled = [&] {
    if (!cancellation.status().ok()) WithdrawClaim(group, request.member_id());
  };

  while (true) {
    const absl::Duration left =
        std::max(deadline - Now(), absl::ZeroDuration());
    const absl::StatusOr<v1::JoinGroupResponse> joined = client_->Call(
        &RendezvousStub::AsyncJoinGroup, request, left, cancellation);
    if (joined.ok()) {
      MUSTER_RETURN_IF_ERROR(leave(request.member_id()));
      return Meeting{joined->group().generation().id(), request.rank()};
    }
    if (!absl::IsAlreadyExists(joined.status()) || left == absl::ZeroDuration())
      return joined.status();

    MUSTER_ASSIGN_OR_RETURN(
        const v1::GetGroupResponse found,
        client_->Call(&RendezvousStub::AsyncGetGroup,
                      MeetingRequest<v1::GetGroupRequest>(job_, group),
                      timeout_, cancellation));
    const auto& waiting = found.group().waiting();
    const auto is_claimed = [&] {
      return std::binary_search(waiting.begin(), waiting.end(), request.rank());
    };
    if (rank.has_value() && is_claimed()) return joined.status();
    if (!is_claimed() &&
        request.rank() < found.group().generation().members_size()) {
      // A caller of the last meeting was killed before it could leave.
      MUSTER_RETURN_IF_ERROR(
          leave(found.group().generation().members(request.rank()).id()));
    }
    while (waiting.size() < size && is_claimed())
      request.set_rank((request.rank() + 1) % size);
  }
}

absl::StatusOr<Store::Attendance> Store::Attend(
    const std::string& group, const std::string& caller, int min_size,
    int max_size, absl::Duration last_call) const {
  v1::JoinGroupRequest request = NewClaim(job_, group);
  request.mutable_lineage()->set_id(caller);
  request.mutable_elasticity()->set_min_size(min_size);
  request.mutable_elasticity()->set_max_size(max_size);
  *request.mutable_elasticity()->mutable_last_call() = ToProto(last_call);
  Cancellation cancellation(cancelled_);
  const absl::Duration left = undo_queue_->Await(timeout_, cancellation);
  MUSTER_RETURN_IF_ERROR(cancellation.status());
  const absl::StatusOr<v1::JoinGroupResponse> joined = client_->Call(
      &RendezvousStub::AsyncJoinGroup, request, left, cancellation);
  if (!cancellation.status().ok()) WithdrawClaim(group, request.member_id());
  MUSTER_RETURN_IF_ERROR(joined.status());
  return Attendance{{joined->group().generation().id(), joined->rank()},
                    joined->group().size(),
                    request.member_id()};
}

absl::StatusOr<bool> Store::Poll(const std::string& group,
                                 const std::string& member_id) const {
  auto request = MeetingRequest<v1::PollGroupRequest>(job_, group);
  request.set_member_id(member_id);
  Cancellation cancellation(cancelled_);
  MUSTER_ASSIGN_OR_RETURN(const v1::PollGroupResponse news,
                          client_->Call(&RendezvousStub::AsyncPollGroup,
                                        request, timeout_, cancellation));
  return news.should_reform();
}

absl::Status Store::Retire(const std::string& group,
                           const std::string& member_id) const {
  auto request = MeetingRequest<v1::LeaveGroupRequest>(job_, group);
  request.set_member_id(member_id);
  request.set_finished(true);
  Cancellation cancellation(cancelled_);
  return client_
      ->Call(&RendezvousStub::AsyncLeaveGroup, request, timeout_, cancellation)
      .status();
}

absl::StatusOr<int> Store::WaitingToMeet(const std::string& group) const {
  Cancellation cancellation(cancelled_);
  const absl::StatusOr<v1::GetGroupResponse> found = client_->Call(
      &RendezvousStub::AsyncGetGroup,
      MeetingRequest<v1::GetGroupRequest>(job_, group), timeout_, cancellation);
  if (absl::IsNotFound(found.status())) return 0;
  MUSTER_RETURN_IF_ERROR(found.status());
  return found->group().waiting_size();
}

}  // namespace muster
