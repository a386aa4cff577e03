#include "server/worker/errand.h"

#include <xxhash.h>
#include <future>

#include "core/base/clock.h"
#include "core/base/process.h"
#include "core/base/proto_time.h"
#include "core/base/secret.h"
#include "core/base/status.h"
#include "core/work/fault.h"
#include "server/worker/reception.h"

namespace muster {
namespace {

template <typename T, typename Start>
absl::StatusOr<T> Block(Start start) {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<T>>>();
  start([promise](absl::StatusOr<T> result) {
    promise->set_value(std::move(result));
  });
  return promise->get_future().get();
}

absl::Status Run(Reception& reception, const v1::Errand& errand,
                 const GuestName& name, v1::CallResult& result) {
  const absl::Time deadline = Now() + FromProto(errand.join().timeout());
  const Guest::Ticket ticket = reception.NewTicket();
  v1::JoinRequest join = errand.join();
  join.set_member_id(name.member_id);
  join.mutable_process()->set_host(HostName());
  join.mutable_process()->set_pid(getpid());
  MUSTER_RETURN_IF_ERROR(Block<v1::JoinResponse>([&](auto reply) {
                           reception.Join(ticket, join, reply);
                         }).status());

  absl::StatusOr<HeldCall> call =
      reception.Prepare(ticket, name, errand.call(), /*state_restored=*/false,
                        /*chunks_follow=*/false);
  if (!call.ok()) {
    v1::AbortRequest abort;
    abort.set_reason(std::string(call.status().message()));
    reception.Ask(name, [&](Guest& guest) { return guest.Abort(abort); })
        .IgnoreError();
    return call.status();
  }
  const absl::Duration own_timeout = call->call.timeout.value_or(kMaxTimeout);
  GuestWork work;
  for (int done = 0; done < errand.repeat() && work.error.ok(); ++done) {
    call->call.timeout =
        std::min(own_timeout,
                 std::max(absl::Ceil(deadline - Now(), absl::Milliseconds(100)),
                          absl::Milliseconds(100)));
    MUSTER_ASSIGN_OR_RETURN(const int64_t id,
                            reception.Submit(name, *call, ""));
    MUSTER_ASSIGN_OR_RETURN(work, Block<GuestWork>([&](auto reply) {
                              reception.AwaitWork(ticket, name, id,
                                                  absl::InfiniteDuration(),
                                                  reply);
                            }));
    if (work.error.ok()) *result.add_durations() = work.record.duration();
    reception.Tell(name, [id](Guest& guest) { guest.works().MarkRead(id); });
    if (work.error.ok() && done + 1 < errand.repeat() && Now() > deadline)
      return absl::DeadlineExceededError(
          absl::StrCat("the time ran out after ", done + 1, " of ",
                       errand.repeat(), " calls"));
  }
  *result.mutable_work() = work.ToProto(errand.inline_bytes());
  for (const Tensor& output : work.outputs)
    result.add_digests(XXH3_64bits(output.data(), output.bytes()));
  return absl::OkStatus();
}

}  // namespace

v1::ErrandResult RunErrand(Reception& reception, const v1::Errand& errand) {
  v1::ErrandResult answer;
  answer.set_group(errand.join().group());
  v1::CallResult& result = *answer.mutable_result();
  result.set_rank(errand.join().rank());
  const GuestName name = {errand.join().job(), RandomId()};
  if (const absl::Status status = Run(reception, errand, name, result);
      !status.ok()) {
    result.mutable_work()->set_state(v1::Work::STATE_FAILED);
    *result.mutable_work()->mutable_error() = ToRefusal(status);
  }
  // The coordinator hears of this before the result, and so deletes a group
  // that has ended.
  reception
      .Ask(name,
           [](Guest& guest) {
             guest.Leave();
             return absl::OkStatus();
           })
      .IgnoreError();
  return answer;
}

}  // namespace muster
