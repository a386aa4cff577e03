#ifndef MUSTER_SERVER_WORKER_GENERATION_STACK_QUERY_H_
#define MUSTER_SERVER_WORKER_GENERATION_STACK_QUERY_H_

#include <functional>

#include "absl/functional/function_ref.h"
#include "muster/v1/workers.pb.h"
#include "server/worker/ranks/rank_connection.h"

namespace muster {

// Requests one rank's stack. Returns false if this worker does not have the
// rank.
using StackRequester =
    absl::FunctionRef<bool(int rank, RankConnection::StackCallback)>;

// Asks local ranks for their stacks, and calls `reply` once all have answered
// or timed out. Call it on the event loop.
void AnswerStackQuery(const v1::StackQuery& query, StackRequester request,
                      std::function<void(v1::AttachRequest)> reply);

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_GENERATION_STACK_QUERY_H_
