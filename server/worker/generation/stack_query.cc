#include "server/worker/generation/stack_query.h"

#include <memory>
#include <utility>

#include "core/diagnosis/stacks.h"

namespace muster {

namespace {

// One worker's reply must stay well below gRPC's limit on a message.
constexpr size_t kMaxStackReplyBytes = 1 << 20;

struct OpenQuery {
  void CountAnswer() {
    if (--unanswered > 0) return;
    v1::AttachRequest message;
    message.mutable_stack_reply()->set_id(id);
    *message.mutable_stack_reply()->mutable_stacks() = merger.Merged();
    reply(std::move(message));
  }

  int64_t id;
  std::function<void(v1::AttachRequest)> reply;
  int unanswered = 1;
  StackMerger merger{kMaxStackReplyBytes};
};

}  // namespace

void AnswerStackQuery(const v1::StackQuery& query, StackRequester request,
                      std::function<void(v1::AttachRequest)> reply) {
  const auto open =
      std::make_shared<OpenQuery>(OpenQuery{query.id(), std::move(reply)});
  for (const int rank : query.ranks()) {
    ++open->unanswered;
    const auto done = [open, rank](const v1::ProcessStack& stack) {
      open->merger.Add(rank, stack);
      open->CountAnswer();
    };
    if (request(rank, done)) continue;
    open->merger.AddMissing(rank, "it has left the group");
    open->CountAnswer();
  }
  open->CountAnswer();
}

}  // namespace muster
