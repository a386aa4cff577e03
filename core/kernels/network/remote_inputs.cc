// The fallback kernels that run any operator across workers, by sending each
// worker the inputs that its ranks need.

#include <algorithm>
#include <tuple>
#include <vector>

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "core/dispatch/packed_inputs.h"
#include "core/kernels/local/local.h"
#include "core/kernels/network/gloo_calls.h"

namespace muster {
namespace {

// For operators in which each input goes to one output. An input is sent only
// to the worker that has its output. The inputs from one worker to another are
// ordered by source rank, and then by position.
absl::Status SendAlongRoutes(const Operator& op, Stack& stack) {
  const KernelContext& context = ContextOf(stack);
  const Layout& layout = context.layout;
  const RankOperands& inputs = TensorsOf(stack, kInputs);
  const RankOperands& outputs = TensorsOf(stack, kOutputs);

  Parts sent = {std::vector<int64_t>(layout.workers())};
  Parts received = sent;
  Copies copies;
  std::vector<std::pair<int, const Operand*>> leaving;
  std::vector<std::tuple<int, int, const Operand*>> arriving;
  for (size_t local = 0; local < inputs.size(); ++local) {
    const int rank = layout.local_ranks()[local];
    for (int index = 0; index < std::ssize(inputs[local]); ++index) {
      const int worker =
          layout.worker_of_rank[op.routes
                                    .target(context.call, layout.size(),
                                            {rank, index})
                                    .rank];
      if (worker == layout.self) continue;
      leaving.emplace_back(worker, &inputs[local][index]);
      sent.bytes[worker] += inputs[local][index].bytes();
    }
    for (int index = 0; index < std::ssize(outputs[local]); ++index) {
      const Operand& output = outputs[local][index];
      const Endpoint source =
          op.routes.source(context.call, layout.size(), {rank, index});
      if (layout.IsLocal(source.rank)) {
        copies.push_back(
            {inputs[layout.LocalIndex(source.rank)][source.index].data,
             output.data, output.bytes()});
      } else {
        arriving.emplace_back(source.rank, source.index, &output);
        received.bytes[layout.worker_of_rank[source.rank]] += output.bytes();
      }
    }
  }
  MUSTER_ASSIGN_OR_RETURN(sent.data,
                          Scratch(context, sent.total() + received.total()));
  received.data = sent.data + sent.total();

  std::vector<std::byte*> next = sent.Starts();
  for (const auto& [worker, input] : leaving)
    copies.push_back(
        {input->data,
         std::exchange(next[worker], next[worker] + input->bytes()),
         input->bytes()});
  CopyAll(context, std::exchange(copies, {}));
  GlooAllToAll(context, sent, received);

  next = received.Starts();
  std::sort(arriving.begin(), arriving.end());
  for (const auto& [rank, index, output] : arriving) {
    std::byte*& from = next[layout.worker_of_rank[rank]];
    copies.push_back({std::exchange(from, from + output->bytes()), output->data,
                      output->bytes()});
  }
  CopyAll(context, std::move(copies));
  return ReturnOutputs(op, stack);
}

// For all other operators. Every worker gets the inputs of all ranks.
absl::Status GatherInputs(const Operator& op, KeySet keys, Stack& stack) {
  const KernelContext& context = ContextOf(stack);
  Parts all;
  for (int worker = 0; worker < context.layout.workers(); ++worker)
    all.bytes.push_back(PackedBytes(context, worker));
  MUSTER_ASSIGN_OR_RETURN(all.data, Scratch(context, all.total()));
  std::vector<absl::string_view> packed;
  for (std::byte* start : all.Starts()) {
    if (std::ssize(packed) == context.layout.self) PackInputs(stack, start);
    packed.emplace_back(reinterpret_cast<const char*>(start),
                        all.bytes[packed.size()]);
  }
  GlooAllGather(context, all.data, all.bytes);
  return RedispatchWithAllInputs(op, keys, stack, packed);
}

absl::Status UseGloo(const Operator& op, KeySet keys, Stack& stack) {
  return op.routes.target != nullptr ? SendAlongRoutes(op, stack)
                                     : GatherInputs(op, keys, stack);
}

// The agreement has already gathered the inputs of a small call.
absl::Status OpenEnvelope(const Operator& op, KeySet keys, Stack& stack) {
  return RedispatchWithAllInputs(op, keys, stack, ContextOf(stack).envelope);
}

const auto gloo_fallback = Dispatcher::Global().RegisterFallback(
    DispatchKey::kGloo, UseGloo, __FILE__);
const auto envelope_fallback = Dispatcher::Global().RegisterFallback(
    DispatchKey::kEnvelope, OpenEnvelope, __FILE__);

}  // namespace
}  // namespace muster
