#include "core/dispatch/kernel_function.h"

#include <utility>

#include "core/base/status.h"
#include "muster/internal/guarded.h"

namespace muster {
namespace {

bool HoldsArguments(const Operator& op, const Stack& stack) {
  if (stack.size() != 1 + op.tensors.size() + op.scalars.size()) return false;
  const Value* value = stack.data();
  if (!std::holds_alternative<KernelContext*>(*value++)) return false;
  for (size_t i = 0; i < op.tensors.size(); ++i) {
    if (!std::holds_alternative<RankOperands>(*value++)) return false;
  }
  for (const Operator::ScalarParameter& scalar : op.scalars) {
    const bool fits = scalar.type == Operator::ScalarParameter::kReduceOp
                          ? std::holds_alternative<ReduceOp>(*value)
                      : scalar.type == Operator::ScalarParameter::kFloat
                          ? std::holds_alternative<double>(*value)
                          : std::holds_alternative<int64_t>(*value);
    if (!fits) return false;
    ++value;
  }
  return true;
}

// A kernel returns a list for each rank that it was given.
bool HoldsReturns(const Operator& op, size_t ranks, const Stack& stack) {
  if (op.tensors.empty()) return stack.empty();
  const auto* lists =
      stack.size() == 1 ? std::get_if<RankOperands>(stack.data()) : nullptr;
  return lists != nullptr && lists->size() == ranks;
}

}  // namespace

absl::string_view NameOf(DispatchKey key) {
  constexpr const char* kNames[kDispatchKeyCount] = {
      "local", "gloo", "envelope", "compressed", "checked", "sliced", "whole"};
  return kNames[static_cast<int>(key)];
}

SafeKernelFunction::SafeKernelFunction(const Operator* op, Kernel kernel,
                                       std::string debug)
    : state_(std::make_shared<const State>(
          State{op, std::move(kernel), std::move(debug)})) {}

absl::Status SafeKernelFunction::CallBoxed(const Operator& op, KeySet keys,
                                           Stack& stack) const {
  if (state_->op != nullptr && state_->op != &op)
    return Invalid(debug(), " is not a kernel of ", op.name);
  if (!HoldsArguments(op, stack))
    return Invalid("the stack does not hold the arguments of ", op.Schema());
  const size_t ranks =
      op.tensors.empty() ? 0 : TensorsOf(stack, op.tensors.size() - 1).size();
  MUSTER_RETURN_IF_ERROR(
      Guarded(debug(), [&] { return state_->kernel(op, keys, stack); }));
  if (HoldsReturns(op, ranks, stack)) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat(debug(), " left a stack that does not fit ", op.Schema()));
}

}  // namespace muster
