#include "core/dispatch/operator.h"

#include <numeric>

#include "core/base/clock.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {
namespace {

absl::Status CheckScalar(const Operator::ScalarParameter& parameter,
                         int64_t value, int size) {
  if (parameter.type == Operator::ScalarParameter::kRank &&
      (value < 0 || value >= size)) {
    return Invalid(parameter.name, " is ", value,
                   ", but the group has ranks 0 to ", size - 1);
  }
  if (parameter.type == Operator::ScalarParameter::kReduceOp &&
      (value < 0 || value >= kReduceOpCount)) {
    return Invalid(parameter.name, " ", value, " is unknown");
  }
  return absl::OkStatus();
}

}  // namespace

std::string Operator::Schema() const {
  constexpr const char* kAccess[] = {"", "r", "w", "rw"};
  constexpr const char* kTypes[] = {"int", "Rank", "ReduceOp"};
  std::string text = absl::StrCat(name, "(Team team");
  for (const TensorParameter& list : tensors) {
    absl::StrAppend(&text, ", Tensor(", kAccess[static_cast<int>(list.access)],
                    ")[] ", list.name);
  }
  for (const ScalarParameter& scalar : scalars)
    absl::StrAppend(&text, ", ", kTypes[scalar.type], " ", scalar.name);
  return absl::StrCat(text, ") -> ", tensors.empty() ? "()" : "Tensor[]");
}

absl::Span<const Operand> Call::tensors(size_t parameter) const {
  const size_t first = std::accumulate(
      list_sizes.begin(), list_sizes.begin() + parameter, size_t{0});
  return absl::MakeConstSpan(operands).subspan(first, list_sizes[parameter]);
}

int64_t Call::bytes() const {
  int64_t total = 0;
  for (const Operand& operand : operands) total += operand.bytes();
  return total;
}

Access Call::AccessOf(int rank, size_t parameter, int index) const {
  const Access declared = op->tensors[parameter].access;
  return declared == Access::kReadWrite && op->narrow != nullptr
             ? op->narrow(*this, rank, index)
             : declared;
}

std::optional<int> Call::source_rank() const {
  if (op->source_rank == nullptr) return std::nullopt;
  return op->source_rank(*this);
}

absl::Status Call::Bind(int rank, int size) {
  if (list_sizes.size() != op->tensors.size() ||
      scalars.size() != op->scalars.size() ||
      std::accumulate(list_sizes.begin(), list_sizes.end(), size_t{0}) !=
          operands.size()) {
    return Invalid("the arguments do not fit ", op->Schema());
  }
  if (operands.size() > kMaxTensorsPerCall) {
    return Invalid("the call has ", operands.size(), " tensors; the limit is ",
                   kMaxTensorsPerCall);
  }
  if (!name.empty()) MUSTER_RETURN_IF_ERROR(CheckName("name", name));
  if (timeout.has_value()) MUSTER_RETURN_IF_ERROR(CheckTimeout(*timeout));
  for (size_t i = 0; i < scalars.size(); ++i)
    MUSTER_RETURN_IF_ERROR(CheckScalar(op->scalars[i], scalars[i], size));
  for (Operand& operand : operands) {
    MUSTER_ASSIGN_OR_RETURN(operand.count,
                            CountElements(operand.dtype, operand.shape));
  }
  if (op->check != nullptr) MUSTER_RETURN_IF_ERROR(op->check(*this, size));
  Operand* operand = operands.data();
  for (size_t parameter = 0; parameter < list_sizes.size(); ++parameter) {
    for (uint32_t i = 0; i < list_sizes[parameter]; ++i)
      (operand++)->access = AccessOf(rank, parameter, static_cast<int>(i));
  }
  return absl::OkStatus();
}

absl::Status CheckAlike(absl::Span<const Operand> tensors) {
  if (tensors.empty()) return Invalid("the list of tensors is empty");
  for (const Operand& tensor : tensors.subspan(1)) {
    if (tensor.dtype != tensors[0].dtype || tensor.shape != tensors[0].shape) {
      return Invalid("the tensors must be alike, but one is ",
                     DescribeTensor(tensors[0].dtype, tensors[0].shape),
                     " and another ",
                     DescribeTensor(tensor.dtype, tensor.shape));
    }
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

}  // namespace muster
