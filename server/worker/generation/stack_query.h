#ifndef MUSTER_SERVER_WORKER_GENERATION_STACK_QUERY_H_
#define MUSTER_SERVER_WORKER_GENERATION_STACK_QUERY_H_

#include <functional>

#include "muster/v1/workers.pb.h"
#include "server/worker/generation/generation.h"

namespace muster {

// Asks local ranks for their stacks, and calls `reply` once all have answered
// or timed out. `generation` is null if it has ended. Call it on the event
// loop.
void AnswerStackQuery(const v1::StackQuery& query, const Generation* generation,
                      std::function<void(v1::AttachRequest)> reply);

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_GENERATION_STACK_QUERY_H_
