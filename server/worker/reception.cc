#include "server/worker/reception.h"

#include "absl/synchronization/notification.h"
#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/coordination/requests.h"

namespace muster {

void Reception::Open(EventLoop& loop, Guests& guests) {
  absl::MutexLock lock(&mutex_);
  loop_ = &loop;
  guests_ = &guests;
}

void Reception::Close() {
  absl::MutexLock lock(&mutex_);
  loop_ = nullptr;
}

void Reception::Post(absl::AnyInvocable<void(absl::StatusOr<Guests*>)> task) {
  absl::ReleasableMutexLock lock(&mutex_);
  if (loop_ != nullptr)
    return loop_->Post(
        [task = std::move(task), guests = guests_]() mutable { task(guests); });
  lock.Release();
  task(absl::UnavailableError("the worker is starting or stopping"));
}

void Reception::Visit(GuestName name,
                      absl::AnyInvocable<void(absl::StatusOr<Guest*>)> task) {
  Post([name = std::move(name),
        task = std::move(task)](const absl::StatusOr<Guests*>& guests) mutable {
    task(guests.ok() ? (*guests)->Find(name.job, name.member_id)
                     : guests.status());
  });
}

void Reception::Join(Guest::Ticket ticket, v1::JoinRequest request,
                     Guest::Reply<v1::JoinResponse> reply) {
  Post([ticket, request = std::move(request),
        reply = std::move(reply)](const absl::StatusOr<Guests*>& guests) {
    const absl::StatusOr<Guest*> guest =
        guests.ok() ? (*guests)->Join(request) : guests.status();
    if (!guest.ok()) return reply(guest.status());
    v1::JoinResponse response;
    response.set_member_id(request.member_id());
    *response.mutable_lease() = ToProto((*guest)->lease());
    (*guest)->AwaitSeat(
        ticket,
        [response, reply](const absl::StatusOr<v1::Seat>& seat) mutable {
          if (!seat.ok()) return reply(seat.status());
          *response.mutable_seat() = *seat;
          reply(std::move(response));
        });
  });
}

void Reception::AwaitWork(Guest::Ticket ticket, GuestName name, int64_t id,
                          absl::Duration timeout,
                          Guest::Reply<GuestWork> reply) {
  Visit(std::move(name),
        [=, reply = std::move(reply)](const absl::StatusOr<Guest*>& guest) {
          guest.ok() ? (*guest)->AwaitWork(ticket, id, timeout, reply)
                     : reply(guest.status());
        });
}

void Reception::AwaitEvent(Guest::Ticket ticket, GuestName name,
                           Guest::Reply<v1::FollowResponse> reply) {
  Visit(std::move(name), [ticket, reply = std::move(reply)](
                             const absl::StatusOr<Guest*>& guest) {
    guest.ok() ? (*guest)->AwaitEvent(ticket, reply) : reply(guest.status());
  });
}

void Reception::Tell(GuestName name, absl::AnyInvocable<void(Guest&)> action) {
  Visit(std::move(name), [action = std::move(action)](
                             const absl::StatusOr<Guest*>& guest) mutable {
    if (guest.ok()) action(**guest);
  });
}

void Reception::Release(Guest::Ticket ticket, GuestName name) {
  Tell(std::move(name), [ticket](Guest& guest) { guest.Release(ticket); });
}

absl::Status Reception::Ask(const GuestName& name,
                            absl::FunctionRef<absl::Status(Guest&)> question) {
  absl::Status answer;
  absl::Notification answered;
  Visit(name, [&](const absl::StatusOr<Guest*>& guest) {
    answer = guest.ok() ? question(**guest) : guest.status();
    answered.Notify();
  });
  answered.WaitForNotification();
  return answer;
}

absl::StatusOr<std::optional<int64_t>> Reception::FindRequest(
    const GuestName& name, const std::string& request_id) {
  MUSTER_RETURN_IF_ERROR(CheckId("request_id", request_id));
  std::optional<int64_t> id;
  if (request_id.empty()) return id;
  MUSTER_RETURN_IF_ERROR(Ask(name, [&](Guest& guest) {
    id = guest.works().FindRequest(request_id);
    return absl::OkStatus();
  }));
  return id;
}

absl::StatusOr<HeldCall> Reception::Prepare(Guest::Ticket ticket,
                                            const GuestName& name,
                                            const v1::BoxedCall& call,
                                            bool state_restored,
                                            bool chunks_follow) {
  absl::StatusOr<v1::Seat> seat;
  MUSTER_RETURN_IF_ERROR(Ask(name, [&](Guest& guest) {
    guest.Hold(ticket);
    return (seat = guest.seat()).status();
  }));
  if (seat->state_lost() && !state_restored)
    return absl::FailedPreconditionError(
        absl::StrCat("the group has committed step ", seat->committed_step(),
                     ", but all ranks that had its state are gone; load a "
                     "checkpoint, and then set state_restored in each call"));
  MUSTER_ASSIGN_OR_RETURN(
      HeldCall held, HeldCall::Read(call, seat->rank(), seat->size(), budget_,
                                    name.job, chunks_follow));
  held.generation_id = seat->generation_id();
  held.rank = seat->rank();
  return held;
}

absl::StatusOr<int64_t> Reception::Submit(const GuestName& name, HeldCall call,
                                          const std::string& request_id) {
  absl::StatusOr<int64_t> id;
  MUSTER_RETURN_IF_ERROR(Ask(name, [&](Guest& guest) {
    return (id = guest.Submit(std::move(call), request_id)).status();
  }));
  return id;
}

}  // namespace muster
