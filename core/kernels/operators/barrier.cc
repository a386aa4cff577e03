// The barrier operator. No kernel runs before the agreement has shown that all
// ranks made the call, so this kernel has nothing to do.

#include "core/dispatch/dispatcher.h"

namespace muster {
namespace {

absl::Status DoNothing(const Operator& op, KeySet /*keys*/, Stack& stack) {
  return ReturnOutputs(op, stack);
}

const Operator& barrier = Dispatcher::Global().Define({
    .name = "barrier",
    .summary = "Completes when all ranks have reached it.",
});
const auto kernel = Dispatcher::Global().Register(
    barrier.name, DispatchKey::kLocal, DoNothing, __FILE__);

}  // namespace
}  // namespace muster
