#include "core/ops/arguments.h"

#include <algorithm>
#include <cmath>

#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {
namespace {

using Scalar = Operator::ScalarParameter;

absl::StatusOr<int64_t> ValueOf(const Scalar& scalar,
                                const NamedScalars& given) {
  if (scalar.type == Scalar::kReduceOp)
    return static_cast<int64_t>(given.reduce_op.value_or(ReduceOp::kSum));
  if (scalar.type == Scalar::kWireDType)
    return given.wire_dtype.has_value()
               ? static_cast<int64_t>(*given.wire_dtype)
               : kNone;
  const auto entry = given.arguments.find(scalar.name);
  if (entry == given.arguments.end() && std::isnan(scalar.default_value))
    return Invalid("the argument ", scalar.name, " is missing");
  const double value =
      entry == given.arguments.end() ? scalar.default_value : entry->second;
  if (scalar.type == Scalar::kFloat) return FloatScalar(value);
  if (value != std::trunc(value) || std::abs(value) > kMaxScalar)
    return Invalid(scalar.name, " is ", value,
                   "; it must be a whole number within 2^53");
  return static_cast<int64_t>(value);
}

}  // namespace

absl::Status NamedScalars::Into(Call& call) const {
  const Operator& op = *call.op;
  const auto takes = [&](auto matches) {
    return std::any_of(op.scalars.begin(), op.scalars.end(), matches);
  };
  if (reduce_op.has_value() &&
      !takes([](const Scalar& s) { return s.type == Scalar::kReduceOp; }))
    return Invalid(op.name, " takes no reduce_op");
  if (wire_dtype.has_value() &&
      !takes([](const Scalar& s) { return s.type == Scalar::kWireDType; }))
    return Invalid(op.name, " takes no wire_dtype");
  for (const auto& argument : arguments) {
    if (!takes([&](const Scalar& s) {
          return s.is_number() && s.name == argument.first;
        }))
      return Invalid("argument ", Quoted(argument.first),
                     " is not a numeric parameter of ", op.Schema());
  }
  call.scalars.clear();
  for (const Scalar& scalar : op.scalars) {
    MUSTER_ASSIGN_OR_RETURN(call.scalars.emplace_back(),
                            ValueOf(scalar, *this));
  }
  return absl::OkStatus();
}

absl::Status SetListSizes(size_t inputs, size_t outputs, Call& call) {
  const std::vector<Operator::TensorParameter>& parameters = call.op->tensors;
  if (outputs > 0 &&
      std::none_of(parameters.begin(), parameters.end(), IsOutputs))
    return Invalid(call.op->name, " takes no outputs",
                   parameters.empty() || call.is_transfer()
                       ? ""
                       : ": it writes into its inputs");
  if (inputs > 0 &&
      std::all_of(parameters.begin(), parameters.end(), IsOutputs))
    return Invalid(call.op->name, " takes no inputs");
  for (const Operator::TensorParameter& parameter : parameters)
    call.list_sizes.push_back(IsOutputs(parameter) ? outputs : inputs);
  return absl::OkStatus();
}

NamedScalars NamedScalars::Of(const Call& call) {
  NamedScalars named = {.wire_dtype = call.wire_dtype()};
  for (size_t i = 0; i < call.scalars.size(); ++i) {
    const Scalar& scalar = call.op->scalars[i];
    const int64_t value = call.scalars[i];
    if (scalar.type == Scalar::kReduceOp)
      named.reduce_op = static_cast<ReduceOp>(value);
    if (scalar.is_number())
      named.arguments[scalar.name] = scalar.type == Scalar::kFloat
                                         ? std::bit_cast<double>(value)
                                         : static_cast<double>(value);
  }
  return named;
}

}  // namespace muster
