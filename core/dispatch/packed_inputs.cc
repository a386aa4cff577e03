#include "core/dispatch/packed_inputs.h"

#include <algorithm>
#include <utility>

#include "core/base/bytes.h"
#include "core/base/status.h"

namespace muster {
namespace {

int64_t Padded(const Operand& operand) { return RoundUp(operand.bytes(), 8); }

// Calls visit(rank, model) for each tensor of `parameter` that a rank of
// `worker` reads. `models` are a local rank's, which have the same types.
template <typename Visit>
void ForEachInput(const Team& team, size_t parameter, const OperandList& models,
                  int worker, Visit visit) {
  if (!Reads(team.call.op->tensors[parameter].access)) return;
  for (const int rank : team.layout.ranks_of_worker[worker]) {
    for (int i = 0; i < std::ssize(models); ++i) {
      if (Reads(team.call.AccessOf(rank, parameter, i))) visit(rank, models[i]);
    }
  }
}

}  // namespace

int64_t PackedBytes(Stack& stack, int worker) {
  const Team& team = TeamOf(stack);
  int64_t bytes = 0;
  for (size_t parameter = 0; parameter < team.call.op->tensors.size();
       ++parameter) {
    ForEachInput(team, parameter, TensorsOf(stack, parameter)[0], worker,
                 [&](int, const Operand& model) { bytes += Padded(model); });
  }
  return bytes;
}

void PackInputs(Stack& stack, std::byte* packed) {
  for (size_t parameter = 0; parameter < TeamOf(stack).call.op->tensors.size();
       ++parameter) {
    for (const OperandList& list : TensorsOf(stack, parameter)) {
      for (const Operand& operand : list) {
        if (!Reads(operand.access)) continue;
        packed = std::copy_n(operand.data, operand.bytes(), packed);
        // The padding travels too, and must not show another job's leftovers.
        packed = std::fill_n(packed, Padded(operand) - operand.bytes(),
                             std::byte{0});
      }
    }
  }
}

absl::Status AddRemoteInputs(Stack& stack,
                             absl::Span<const absl::string_view> packed) {
  const Team& team = TeamOf(stack);
  const Layout& layout = team.layout;
  absl::InlinedVector<const char*, 8> next;
  for (int worker = 0; worker < layout.workers(); ++worker) {
    if (std::ssize(packed[worker]) != PackedBytes(stack, worker)) {
      return absl::InternalError("a worker sent inputs of the wrong size");
    }
    next.push_back(packed[worker].data());
  }
  for (size_t parameter = 0; parameter < team.call.op->tensors.size();
       ++parameter) {
    RankOperands& local = TensorsOf(stack, parameter);
    RankOperands all(layout.size());
    for (int worker = 0; worker < layout.workers(); ++worker) {
      if (worker == layout.self) continue;
      ForEachInput(team, parameter, local[0], worker,
                   [&](int rank, const Operand& model) {
                     auto* data = reinterpret_cast<std::byte*>(
                         const_cast<char*>(next[worker]));
                     all[rank].push_back({data, model.count, model.dtype,
                                          Access::kRead, model.shape});
                     next[worker] += Padded(model);
                   });
    }
    for (size_t i = 0; i < local.size(); ++i)
      all[layout.local_ranks()[i]] = std::move(local[i]);
    local = std::move(all);
  }
  return absl::OkStatus();
}

}  // namespace muster
