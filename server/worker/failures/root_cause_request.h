#ifndef MUSTER_SERVER_WORKER_FAILURES_ROOT_CAUSE_REQUEST_H_
#define MUSTER_SERVER_WORKER_FAILURES_ROOT_CAUSE_REQUEST_H_

#include <functional>
#include <optional>

#include "core/io/event_loop.h"
#include "muster/v1/workers.pb.h"

namespace muster {

// A rank that has not arrived may itself be waiting, in a group that this
// worker has no part in. So before a timeout ends a generation, the coordinator
// gets a second to follow the waits to their root. Event loop only.
class RootCauseRequest {
 public:
  // `ask` returns whether the coordinator is there. `fail` gets the worker's
  // own verdict if that does not answer in time.
  RootCauseRequest(EventLoop& loop, std::function<bool(v1::AttachRequest)> ask,
                   std::function<void(const v1::Fault&)> fail);

  // Only the first counts.
  void Send(v1::GenerationFault verdict, absl::Duration timeout,
            bool held_back = false);
  void Cancel() { timer_.Cancel(); }

 private:
  const std::function<bool(v1::AttachRequest)> ask_;
  const std::function<void(const v1::Fault&)> fail_;
  std::optional<v1::Fault> verdict_;
  EventLoop::Timer timer_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_FAILURES_ROOT_CAUSE_REQUEST_H_
