#include "core/ops/rules.h"

#include "core/base/status.h"

namespace muster {

absl::Status CheckAlike(absl::Span<const Operand> tensors) {
  if (tensors.empty())
    return Invalid(
        "the list of tensors is empty; a rank that only receives must also "
        "pass tensors to receive into");
  for (const Operand& tensor : tensors.subspan(1)) {
    if (tensor.dtype != tensors[0].dtype || tensor.shape != tensors[0].shape)
      return Invalid(
          "the tensors must be alike in dtype and shape, but one is ",
          tensors[0].ToString(), " and another ", tensor.ToString());
  }
  return absl::OkStatus();
}

absl::Status CheckRootTensor(int64_t root_tensor,
                             absl::Span<const Operand> tensors) {
  if (root_tensor >= 0 && root_tensor < std::ssize(tensors))
    return absl::OkStatus();
  return Invalid("root_tensor is ", root_tensor,
                 ", but the call has tensors 0 to ", tensors.size() - 1);
}

absl::Status CheckListSize(const Call& call, size_t parameter,
                           int64_t expected) {
  if (call.list_sizes[parameter] == expected) return absl::OkStatus();
  return Invalid(call.op->tensors[parameter].name, " has ",
                 call.list_sizes[parameter], " tensors, but must have ",
                 expected, " on this rank");
}

absl::Status CheckReduction(const Call& call) {
  const auto op = static_cast<ReduceOp>(call.scalars[0]);
  if (op != ReduceOp::kPremulSum && call.scalars[1] != FloatScalar(1))
    return Invalid("a factor has no meaning for reduce op ", NameOf(op));
  for (const Operand& tensor : call.operands)
    MUSTER_RETURN_IF_ERROR(CheckReducible(tensor.dtype, op));
  return absl::OkStatus();
}

}  // namespace muster
