// Runs a large call as a series of small ones over the same range of elements
// of each tensor. The slices depend on the signature alone, so a result's bits
// do not depend on where the tensors lie.
//
// A tensor that the worker cannot map passes through its rank's window. While
// the kernels work on one half, the rank empties and refills the other.

#include <algorithm>
#include <vector>

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"

namespace muster {
namespace {

class Slicer {
 public:
  Slicer(const Operator& op, Stack& stack)
      : op_(op),
        stack_(stack),
        team_(TeamOf(stack)),
        model_(team_.call.operands[0]) {
    const int64_t fit =
        kSliceBytes / (std::ssize(team_.call.operands) * SizeOf(model_.dtype));
    step_ = fit < 64 ? fit : fit / 64 * 64;
    for (size_t rank = 0; rank < team_.layout.local_ranks().size(); ++rank) {
      Staged staged;
      for (size_t parameter = 0; parameter < op.tensors.size(); ++parameter) {
        for (const Operand& operand : TensorsOf(stack, parameter)[rank]) {
          if (operand.stager != nullptr) staged.operands.push_back(&operand);
        }
      }
      if (!staged.operands.empty()) staged_.push_back(std::move(staged));
    }
  }

  absl::Status Run(KeySet keys) {
    const int64_t slices = (model_.count + step_ - 1) / step_;
    OrderCopies(0, /*into_window=*/true);
    for (int64_t slice = 0; slice < slices; ++slice) {
      if (slice + 1 < slices) OrderCopies(slice + 1, /*into_window=*/true);
      if (!AwaitWindow(slice))
        return absl::AbortedError("the work was aborted");
      Stack part = Cut(slice);
      MUSTER_RETURN_IF_ERROR(Redispatch(op_, keys, part));
      // Nobody waits for the last of these: the completion queues behind them.
      OrderCopies(slice, /*into_window=*/false);
    }
    return absl::OkStatus();
  }

 private:
  // The tensors of one rank that pass through its window.
  struct Staged {
    Stager& stager() const { return *operands[0]->stager; }

    std::vector<const Operand*> operands;
    // For each half, when it is ready for the next slice that uses it.
    uint32_t tickets[2] = {};
  };

  int64_t ElementsIn(int64_t slice) const {
    return std::min(step_, model_.count - slice * step_);
  }

  int64_t WindowOffset(const Operand& operand, int64_t slice) const {
    return slice % 2 * kSliceBytes +
           operand.tensor * step_ * SizeOf(operand.dtype);
  }

  void OrderCopies(int64_t slice, bool into_window) {
    for (Staged& staged : staged_) {
      std::vector<CopyOrder> orders;
      for (const Operand* operand : staged.operands) {
        if (into_window ? !Reads(operand->access) : !Writes(operand->access))
          continue;
        orders.push_back({operand->work_id, slice * step_, ElementsIn(slice),
                          WindowOffset(*operand, slice), operand->tensor,
                          into_window});
      }
      const uint32_t ticket = staged.stager().Order(orders);
      if (into_window) staged.tickets[slice % 2] = ticket;
    }
  }

  bool AwaitWindow(int64_t slice) const {
    return !team_.cancelled &&
           std::all_of(staged_.begin(), staged_.end(),
                       [&](const Staged& staged) {
                         return staged.stager().Await(staged.tickets[slice % 2],
                                                      team_.cancelled);
                       });
  }

  Stack Cut(int64_t slice) const {
    Stack part = stack_;
    for (size_t parameter = 0; parameter < op_.tensors.size(); ++parameter) {
      for (OperandList& list : TensorsOf(part, parameter)) {
        for (Operand& operand : list) {
          std::byte* data =
              operand.stager != nullptr
                  ? operand.stager->window() + WindowOffset(operand, slice)
                  : operand.data + slice * step_ * SizeOf(operand.dtype);
          operand = {data,
                     ElementsIn(slice),
                     operand.dtype,
                     operand.access,
                     {ElementsIn(slice)}};
        }
      }
    }
    return part;
  }

  const Operator& op_;
  const Stack& stack_;
  const Team& team_;
  const Operand& model_;
  int64_t step_;
  std::vector<Staged> staged_;
};

absl::Status RunInSlices(const Operator& op, KeySet keys, Stack& stack) {
  MUSTER_RETURN_IF_ERROR(Slicer(op, stack).Run(keys));
  ReturnOutputs(op, stack);
  return absl::OkStatus();
}

const auto fallback = Dispatcher::Global().RegisterFallback(
    DispatchKey::kSliced, RunInSlices, __FILE__);

}  // namespace
}  // namespace muster
