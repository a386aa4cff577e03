#include "server/worker/failures/root_cause_request.h"

#include <utility>

#include "core/base/clock.h"
#include "core/base/proto_time.h"

namespace muster {

RootCauseRequest::RootCauseRequest(EventLoop& loop,
                                   std::function<bool(v1::AttachRequest)> ask,
                                   std::function<void(const v1::Fault&)> fail)
    : ask_(std::move(ask)),
      fail_(std::move(fail)),
      timer_(loop, [this] { fail_(*verdict_); }) {}

void RootCauseRequest::Send(v1::GenerationFault verdict, absl::Duration timeout,
                            bool held_back) {
  if (verdict_.has_value()) return;
  verdict_ = verdict.fault();
  v1::AttachRequest message;
  *message.mutable_overdue()->mutable_fault() = std::move(verdict);
  *message.mutable_overdue()->mutable_timeout() = ToProto(timeout);
  message.mutable_overdue()->set_held_back(held_back);
  timer_.FireBy(Now() + absl::Seconds(ask_(std::move(message)) ? 1 : 0));
}

}  // namespace muster
