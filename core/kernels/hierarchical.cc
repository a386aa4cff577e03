// The kernels for ranks on several workers. Each worker stands for all its
// ranks towards the others, so that data crosses the network once a worker:
//
//   local kernel (ranks -> one array), Gloo, local kernel (array -> ranks)
//
// They never see more than one slice, which bounds their scratch memory.

#include <memory>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "core/dispatch/packed_inputs.h"
#include "core/kernels/fold.h"
#include "gloo/allgatherv.h"
#include "gloo/allreduce.h"
#include "gloo/broadcast.h"
#include "gloo/reduce.h"

namespace muster {
namespace {

// Valid until this thread's next call, and freed when the thread ends.
std::byte* Scratch(int64_t bytes) {
  thread_local std::vector<std::byte> memory;
  if (std::ssize(memory) < bytes) memory.resize(bytes);
  return memory.data();
}

// Gloo wants a type only for its size.
template <typename Use>
void WithElementsOf(const Operand& array, Use use) {
  switch (SizeOf(array.dtype)) {
    case 1:
      return use(reinterpret_cast<uint8_t*>(array.data));
    case 2:
      return use(reinterpret_cast<uint16_t*>(array.data));
    case 4:
      return use(reinterpret_cast<uint32_t*>(array.data));
    default:
      return use(reinterpret_cast<uint64_t*>(array.data));
  }
}

gloo::AllreduceOptions::Func Reducer(ReduceOp op, DType dtype) {
  return [op, dtype](void* result, const void* left, const void* right,
                     size_t count) {
    const std::byte* const inputs[] = {static_cast<const std::byte*>(left),
                                       static_cast<const std::byte*>(right)};
    std::byte* const outputs[] = {static_cast<std::byte*>(result)};
    Fold{op, dtype, dtype, inputs, outputs}.Run(0, static_cast<int64_t>(count));
  };
}

// Redispatches with `array` as the only operand that has `role`, kRead or
// kWrite. The ranks' operands keep the other role, if they have it.
absl::Status RunLocalStep(const Operator& op, KeySet keys, Stack stack,
                          Operand array, Access role) {
  const Access other = role == Access::kRead ? Access::kWrite : Access::kRead;
  OperandList operands;
  for (const OperandList& list : TensorsOf(stack, 0)) {
    for (const Operand& operand : list) {
      if (operand.access != role) operands.emplace_back(operand).access = other;
    }
  }
  operands.emplace_back(std::move(array)).access = role;
  TensorsOf(stack, 0) = {std::move(operands)};
  return Redispatch(op, keys, stack);
}

// allreduce and reduce. The partial results travel in the accumulator's type,
// and an average is divided only in the last step.
template <bool kToAll>
absl::Status Reduce(const Operator& op, KeySet keys, Stack& stack) {
  const Team& team = TeamOf(stack);

  const ReduceOp reduce_op = std::get<ReduceOp>(stack[2]);
  const ReduceOp partial_op =
      reduce_op == ReduceOp::kAvg ? ReduceOp::kSum : reduce_op;
  const RankOperands& tensors = TensorsOf(stack, 0);

  // Where all tensors get the result, the first can hold the partial ones.
  Operand partial = tensors[0][0];
  partial.dtype = AccumulatorOf(partial.dtype);
  const bool in_place = kToAll && partial.dtype == tensors[0][0].dtype;
  const bool alone = in_place && tensors.size() == 1 && tensors[0].size() == 1;
  if (!in_place) partial.data = Scratch(partial.bytes());
  if (!alone) {
    Stack first = stack;
    first[2] = partial_op;
    MUSTER_RETURN_IF_ERROR(
        RunLocalStep(op, keys, std::move(first), partial, Access::kWrite));
  }

  const auto configure = [&](auto& options) {
    WithElementsOf(partial, [&](auto* elements) {
      options.setOutput(elements, partial.count);
    });
    options.setReduceFunction(Reducer(partial_op, partial.dtype));
  };
  if (kToAll) {
    gloo::AllreduceOptions options(team.gloo);
    configure(options);
    gloo::allreduce(options);
  } else {
    gloo::ReduceOptions options(team.gloo);
    configure(options);
    options.setRoot(team.layout.worker_of_rank[std::get<int64_t>(stack[3])]);
    gloo::reduce(options);
  }

  if (!alone || reduce_op == ReduceOp::kAvg)
    MUSTER_RETURN_IF_ERROR(
        RunLocalStep(op, keys, stack, partial, Access::kRead));
  ReturnOutputs(op, stack);
  return absl::OkStatus();
}

// One tensor on each worker takes part in Gloo's broadcast, and is the root of
// the local one.
absl::Status Broadcast(const Operator& op, KeySet keys, Stack& stack) {
  const Team& team = TeamOf(stack);
  Operand* relay = TensorsOf(stack, 0)[0].data();
  for (OperandList& list : TensorsOf(stack, 0)) {
    for (Operand& operand : list) {
      if (Reads(operand.access)) relay = &operand;
    }
  }
  gloo::BroadcastOptions options(team.gloo);
  options.setOutput(relay->data, relay->bytes());
  options.setRoot(team.layout.worker_of_rank[std::get<int64_t>(stack[2])]);
  gloo::broadcast(options);
  relay->access = Access::kRead;
  return Redispatch(op, keys, stack);
}

// Any other operator: every worker gets the inputs of all ranks.
absl::Status GatherInputs(const Operator& op, KeySet keys, Stack& stack) {
  const Team& team = TeamOf(stack);
  std::vector<size_t> sizes;
  int64_t total = 0;
  for (int worker = 0; worker < team.layout.workers(); ++worker)
    total +=
        static_cast<int64_t>(sizes.emplace_back(PackedBytes(stack, worker)));
  std::byte* const all = Scratch(total);
  std::vector<absl::string_view> packed;
  for (std::byte* next = all; const size_t size : sizes) {
    if (std::ssize(packed) == team.layout.self) PackInputs(stack, next);
    packed.emplace_back(reinterpret_cast<const char*>(next), size);
    next += size;
  }
  gloo::AllgathervOptions options(team.gloo);
  options.setOutput(all, std::move(sizes));
  gloo::allgatherv(options);
  MUSTER_RETURN_IF_ERROR(AddRemoteInputs(stack, packed));
  return Redispatch(op, keys, stack);
}

// The same for a small call, whose inputs the agreement has already gathered.
absl::Status OpenEnvelope(const Operator& op, KeySet keys, Stack& stack) {
  MUSTER_RETURN_IF_ERROR(AddRemoteInputs(stack, TeamOf(stack).envelope));
  return Redispatch(op, keys, stack);
}

const auto all_reduce = Dispatcher::Global().Register(
    "allreduce", DispatchKey::kGloo, Reduce<true>, __FILE__);
const auto reduce = Dispatcher::Global().Register("reduce", DispatchKey::kGloo,
                                                  Reduce<false>, __FILE__);
const auto broadcast = Dispatcher::Global().Register(
    "broadcast", DispatchKey::kGloo, Broadcast, __FILE__);
const auto gather = Dispatcher::Global().RegisterFallback(
    DispatchKey::kGloo, GatherInputs, __FILE__);
const auto envelope = Dispatcher::Global().RegisterFallback(
    DispatchKey::kEnvelope, OpenEnvelope, __FILE__);

}  // namespace
}  // namespace muster
