#include "core/dispatch/packed_inputs.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "core/runtime/bulk_copy.h"

namespace muster {
namespace {

// Calls visit(rank, model, count) for each input tensor in `parameter` of each
// rank of `worker`. `model` gives the tensor's dtype and shape, and `count` is
// the number of its elements in the current slice.
template <typename Visit>
void ForEachInput(const KernelContext& context, size_t parameter, int worker,
                  Visit visit) {
  if (!Reads(context.call.op->tensors[parameter].access)) return;
  for (const int rank : context.layout.ranks_of_worker[worker]) {
    const absl::Span<const Operand> models =
        context.shape_table.tensors(rank, parameter);
    for (int i = 0; i < std::ssize(models); ++i) {
      if (Reads(context.call.AccessOf(rank, parameter, i)))
        visit(rank, models[i], context.InSlice(models[i].count));
    }
  }
}

void AddRemoteInputs(const KernelContext& context, size_t parameter,
                     RankOperands& local, absl::Span<const char*> next) {
  const Layout& layout = context.layout;
  RankOperands all(layout.size());
  for (int worker = 0; worker < layout.workers(); ++worker) {
    if (worker == layout.self) continue;
    ForEachInput(context, parameter, worker,
                 [&](int rank, const Operand& model, int64_t count) {
                   auto* data = reinterpret_cast<std::byte*>(
                       const_cast<char*>(next[worker]));
                   all[rank].push_back(
                       {data, count, model.dtype, Access::kRead,
                        count == model.count ? model.shape : Shape{count}});
                   next[worker] += Padded(all[rank].back().bytes());
                 });
  }
  for (size_t i = 0; i < local.size(); ++i)
    all[layout.local_ranks()[i]] = std::move(local[i]);
  local = std::move(all);
}

}  // namespace

int64_t PackedBytes(const KernelContext& context, int worker) {
  int64_t bytes = 0;
  for (size_t parameter = 0; parameter < context.call.op->tensors.size();
       ++parameter) {
    // The sum is capped to prevent overflow. No real input reaches the cap.
    ForEachInput(context, parameter, worker,
                 [&](int, const Operand& model, int64_t count) {
                   bytes = std::min(bytes + Padded(count * SizeOf(model.dtype)),
                                    2 * kMaxTensorBytes);
                 });
  }
  return bytes;
}

void PackInputs(Stack& stack, std::byte* packed) {
  for (size_t parameter = 0;
       parameter < ContextOf(stack).call.op->tensors.size(); ++parameter) {
    for (const OperandList& list : TensorsOf(stack, parameter)) {
      for (const Operand& operand : list) {
        if (!Reads(operand.access)) continue;
        if (operand.count > 0)
          CachedCopy(packed, operand.data, operand.bytes());
        packed += operand.bytes();
        // The padding is sent too, so clear it to avoid leaking another job's
        // data.
        packed = std::fill_n(packed, Padded(operand.bytes()) - operand.bytes(),
                             std::byte{0});
      }
    }
  }
}

absl::Status RedispatchWithAllInputs(
    const Operator& op, KeySet keys, Stack& stack,
    absl::Span<const absl::string_view> packed) {
  const KernelContext& context = ContextOf(stack);
  absl::InlinedVector<const char*, 8> next;
  for (int worker = 0; worker < context.layout.workers(); ++worker) {
    if (std::ssize(packed[worker]) != PackedBytes(context, worker))
      return Malformed(context.layout, worker,
                       "its inputs have the wrong size");
    next.push_back(packed[worker].data());
  }
  for (size_t parameter = 0; parameter < op.tensors.size(); ++parameter)
    AddRemoteInputs(context, parameter, TensorsOf(stack, parameter),
                    absl::MakeSpan(next));
  MUSTER_RETURN_IF_ERROR(Redispatch(op, keys, stack));
  if (stack.empty()) return absl::OkStatus();

  auto& returned = std::get<RankOperands>(stack[0]);
  const std::vector<int>& ranks = context.layout.local_ranks();
  for (size_t local = 0; local < ranks.size(); ++local)
    returned[local].swap(returned[ranks[local]]);
  returned.resize(ranks.size());
  return absl::OkStatus();
}

}  // namespace muster
