// The calls of StoreMachine that take values from queues.

#include <utility>

#include "server/coordinator/state/store/store_machine.h"

namespace muster {

absl::StatusOr<v1::QueueLengthResponse> StoreMachine::QueueLength(
    const v1::QueueLengthRequest& request, Step& step) {
  MUSTER_RETURN_IF_ERROR(Enter(request, step));
  auto response = AtRevision<v1::QueueLengthResponse>();
  const auto& queues = keys_.job(request.job()).queues;
  if (const auto queue = queues.find(request.key()); queue != queues.end())
    response.set_length(std::ssize(queue->second));
  return response;
}

void StoreMachine::QueuePop(const v1::QueuePopRequest& request,
                            Caller<v1::QueuePopResponse> caller, Step& step) {
  using Response = v1::QueuePopResponse;
  const absl::StatusOr<absl::Duration> timeout = TimeoutOf(request);
  if (!timeout.ok()) return step.Reply(std::move(caller), timeout.status());
  if (absl::Status status = Enter(request, step); !status.ok())
    return step.Reply(std::move(caller), status);
  auto attempt = [this,
                  pop = request](Step& step) mutable -> Attempt<Response> {
    const auto take = [&]() -> absl::StatusOr<Response> {
      if (!keys_.job(pop.job()).queues.contains(pop.key()))
        return absl::NotFoundError(
            absl::StrCat("queue ", Quoted(pop.key()), " is empty"));
      Response response;
      response.set_value(keys_.Pop(pop.job(), pop.key(), step.writes));
      response.set_revision(keys_.revision());
      return response;
    };
    absl::StatusOr<Response> result =
        replies_.Once<Response>(pop, step, take, {.queue = &pop.key()});
    // From here on it is known that no earlier try has taken a value.
    pop.clear_retry_age();
    if (pop.block() && absl::IsNotFound(result.status()))
      return Blocked{Topic(pop.job(), pop.key())};
    return result;
  };
  waiting_.Add(std::move(caller), *timeout, step, std::move(attempt),
               [request, timeout] {
                 return TimedOut(*timeout, request.job(),
                                 "a value in queue " + Quoted(request.key()));
               });
}

// This call's reply replaces the pop's reply in the idempotency cache. A retry
// of this call finds it there, and a pop with that id is refused from then on.
absl::StatusOr<v1::QueueReturnResponse> StoreMachine::QueueReturn(
    const v1::QueueReturnRequest& request, Step& step) {
  const std::string& id = request.pop_request_id();
  MUSTER_RETURN_IF_ERROR(Enter(request, step));
  MUSTER_RETURN_IF_ERROR(CheckId("pop_request_id", id));
  if (id.empty()) return Invalid("pop_request_id is empty");
  v1::QueueReturnResponse response;
  const wire::v1::StoredReply* stored = replies_.Find(request.job(), id);
  if (stored != nullptr && IdempotencyCache::Parse(*stored, response).ok())
    return response;
  // Return a code that the caller retries, because giving up would lose the
  // value.
  if (const absl::Status status = replies_.Writable(step.now); !status.ok())
    return absl::UnavailableError(status.message());

  if (stored != nullptr) {
    v1::QueuePopResponse popped;
    MUSTER_RETURN_IF_ERROR(IdempotencyCache::Parse(*stored, popped));
    if (!stored->has_queue() || stored->queue() != request.key())
      return Invalid("request ", Quoted(id), " did not pop from queue ",
                     Quoted(request.key()));
    keys_.Unpop(request.job(), request.key(), popped.value(), step.writes);
    response.set_returned(true);
  }
  response.set_revision(keys_.revision());
  replies_.Keep(request.job(), id, response, step);
  waiting_.Wake(Topic(request.job(), request.key()), step, Blocked().level);
  return response;
}

}  // namespace muster
