#include "server/worker/ranks/shm/stack_requests.h"

#include <utility>

#include "core/base/clock.h"
#include "core/diagnosis/stacks.h"
#include "core/shm/packet_socket.h"
#include "muster/wire/v1/channel.pb.h"

namespace muster {

// How long a rank may take to send its stack.
constexpr absl::Duration kStackPatience = absl::Milliseconds(450);

StackRequests::StackRequests(EventLoop& loop, const Fd& socket)
    : socket_(socket), timer_(loop, [this] {
        Fail("it does not answer, so it is probably stopped");
      }) {}

void StackRequests::Add(RankConnection::StackCallback done, bool is_stopped) {
  callbacks_.push_back(std::move(done));
  if (is_stopped) return Fail("it is stopped");
  wire::v1::WorkerPacket packet;
  packet.mutable_stack_request();
  sent_ = sent_ || SendPacket(socket_, packet);
  timer_.FireBy(Now() + kStackPatience);
}

void StackRequests::OnAnswer(const v1::ProcessStack& stack) {
  if (std::exchange(sent_, false)) Deliver(CleanStack(stack));
}

void StackRequests::Fail(const char* because) {
  v1::ProcessStack stack;
  stack.set_missing_because(because);
  Deliver(stack);
}

void StackRequests::Deliver(const v1::ProcessStack& stack) {
  timer_.Cancel();
  for (const auto& done : std::exchange(callbacks_, {})) done(stack);
}

}  // namespace muster
