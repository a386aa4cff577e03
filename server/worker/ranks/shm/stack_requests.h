#ifndef MUSTER_SERVER_WORKER_RANKS_SHM_STACK_REQUESTS_H_
#define MUSTER_SERVER_WORKER_RANKS_SHM_STACK_REQUESTS_H_

#include <vector>

#include "core/io/event_loop.h"
#include "server/worker/ranks/rank_connection.h"

namespace muster {

// Asks the rank at the other end of a socket for its stack, and passes on the
// answer. Use this class only on the event loop.
class StackRequests {
 public:
  StackRequests(EventLoop& loop, const Fd& socket);

  // Calls `done` within half a second.
  void Add(RankConnection::StackCallback done, bool is_stopped);
  void OnAnswer(const v1::ProcessStack& stack);
  // Answers the open requests with a reason, such as "it has exited".
  void Fail(const char* because);

 private:
  void Deliver(const v1::ProcessStack& stack);

  const Fd& socket_;
  // Only one request is sent at a time, so they do not pile up at a stopped
  // rank.
  bool sent_ = false;
  std::vector<RankConnection::StackCallback> callbacks_;
  EventLoop::Timer timer_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_SHM_STACK_REQUESTS_H_
