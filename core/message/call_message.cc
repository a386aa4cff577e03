#include "core/message/call_message.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/dispatch/dispatcher.h"
#include "core/dispatch/submission.h"
#include "core/message/tensor_message.h"
#include "core/ops/arguments.h"

namespace muster {
namespace {

constexpr int64_t kMaxInlineNumbers = 65536;

// Calls visit(tensor) in the order of the operands. Prefixes an error with the
// tensor's position, such as "inputs[2]: ".
template <typename Visit>
absl::Status ForEachTensor(const v1::BoxedCall& message, Visit visit) {
  for (const auto* list : {&message.inputs(), &message.outputs()}) {
    for (int i = 0; i < list->size(); ++i) {
      if (const absl::Status status = visit(list->Get(i)); !status.ok())
        return {status.code(),
                absl::StrCat(list == &message.inputs() ? "inputs[" : "outputs[",
                             i, "]: ", status.message())};
    }
  }
  return absl::OkStatus();
}

absl::Status ReadScalars(const v1::BoxedCall& message, Call& call) {
  NamedScalars scalars;
  if (message.reduce_op() < 0 || message.reduce_op() > kReduceOpCount)
    return Invalid("reduce_op ", message.reduce_op(), " is unknown");
  if (message.reduce_op() != v1::REDUCE_OP_UNSPECIFIED)
    scalars.reduce_op = static_cast<ReduceOp>(message.reduce_op() - 1);
  if (message.wire_dtype() != v1::DTYPE_UNSPECIFIED) {
    const absl::StatusOr<DType> dtype = ReadDType(message.wire_dtype());
    if (!dtype.ok()) return Invalid("wire_", dtype.status().message());
    scalars.wire_dtype = *dtype;
  }
  scalars.arguments.insert(message.arguments().begin(),
                           message.arguments().end());
  return scalars.Into(call);
}

absl::StatusOr<CallContext> ReadContext(const v1::CallContext& message) {
  CallContext context = {
      .labels = {message.labels().begin(), message.labels().end()},
      .trace_id = message.trace_id(),
      .file = message.call_site()};
  const size_t colon = context.file.rfind(':');
  if (colon != std::string::npos &&
      absl::SimpleAtoi(context.file.substr(colon + 1), &context.line))
    context.file.resize(colon);
  MUSTER_RETURN_IF_ERROR(context.Check());
  return context;
}

}  // namespace

absl::StatusOr<Call> ReadCall(const v1::BoxedCall& message, int rank,
                              int size) {
  Call call = {.name = message.name(),
               .origin = {message.origin().id(), message.origin().reordered()}};
  MUSTER_ASSIGN_OR_RETURN(call.op,
                          Dispatcher::Global().Find(message.operator_()));
  if (message.has_timeout()) call.timeout = FromProto(message.timeout());
  if (!v1::Encoding_IsValid(message.output_encoding()))
    return Invalid("output_encoding ", message.output_encoding(),
                   " is unknown");
  MUSTER_RETURN_IF_ERROR(ReadScalars(message, call));

  MUSTER_RETURN_IF_ERROR(
      SetListSizes(message.inputs_size(), message.outputs_size(), call));

  MUSTER_RETURN_IF_ERROR(
      ForEachTensor(message, [&](const v1::Tensor& tensor) -> absl::Status {
        if (call.operands.size() == kMaxTensorsPerCall)
          return Invalid("the limit is ", kMaxTensorsPerCall, " tensors");
        MUSTER_ASSIGN_OR_RETURN(call.operands.emplace_back(),
                                ReadTensorType(tensor));
        return absl::OkStatus();
      }));
  MUSTER_RETURN_IF_ERROR(call.Bind(rank, size));
  return call;
}

absl::StatusOr<HeldCall> HeldCall::Read(const v1::BoxedCall& message, int rank,
                                        int size, const MemoryBudget& budget,
                                        const std::string& job,
                                        bool chunks_follow) {
  HeldCall held;
  MUSTER_ASSIGN_OR_RETURN(held.call, ReadCall(message, rank, size));
  MUSTER_ASSIGN_OR_RETURN(held.context, ReadContext(message.context()));
  MUSTER_ASSIGN_OR_RETURN(held.charge,
                          budget.Charge(job, CostOf(held.call, held.context)));
  bool came_as_bytes = chunks_follow;
  MUSTER_RETURN_IF_ERROR(
      ForEachTensor(message, [&](const v1::Tensor& tensor) -> absl::Status {
        Operand& operand = held.call.operands[held.memory.size()];
        came_as_bytes = came_as_bytes || !tensor.data().empty();
        if (Reads(operand.access) && operand.count > 0 &&
            !HasElements(tensor)) {
          if (!chunks_follow)
            return Invalid(operand.ToString(),
                           " has no elements: set data, values or fill");
          held.unfilled.push_back(held.memory.size());
        }
        MUSTER_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> memory,
                                budget.Allocate(job, operand.bytes()));
        operand.data = memory.get();
        held.memory.push_back(std::move(memory));
        return ReadElements(tensor, operand);
      }));
  held.outputs_as_bytes = message.output_encoding() == v1::ENCODING_UNSPECIFIED
                              ? came_as_bytes
                              : message.output_encoding() == v1::ENCODING_BYTES;
  return held;
}

v1::BoxedCall WriteCall(const Call& call, const TensorList& tensors,
                        const CallContext& context) {
  v1::BoxedCall message;
  message.set_operator_(call.op->name);
  const Tensor* next = tensors.data();
  for (size_t parameter = 0; parameter < call.list_sizes.size(); ++parameter) {
    for (uint32_t i = 0; i < call.list_sizes[parameter]; ++i)
      WriteTensorType(*next++, *(IsOutputs(call.op->tensors[parameter])
                                     ? message.add_outputs()
                                     : message.add_inputs()));
  }
  const NamedScalars scalars = NamedScalars::Of(call);
  if (scalars.reduce_op.has_value())
    message.set_reduce_op(
        static_cast<v1::ReduceOp>(static_cast<int>(*scalars.reduce_op) + 1));
  if (scalars.wire_dtype.has_value())
    message.set_wire_dtype(ToProto(*scalars.wire_dtype));
  for (const auto& [name, value] : scalars.arguments)
    (*message.mutable_arguments())[name] = value;
  message.set_name(call.name);
  message.mutable_origin()->set_id(call.origin.id);
  message.mutable_origin()->set_reordered(call.origin.reordered);
  if (call.timeout.has_value())
    *message.mutable_timeout() = ToProto(*call.timeout);
  *message.mutable_context() = ToProto(context);
  message.set_output_encoding(v1::ENCODING_BYTES);
  return message;
}

v1::CallContext ToProto(const CallContext& context) {
  v1::CallContext message;
  message.set_call_site(context.call_site());
  message.set_trace_id(context.trace_id);
  const auto text = [](const std::string& bytes) {
    return Printable(bytes, CallContext::kMaxBytes);
  };
  for (const auto& [key, value] : context.labels)
    (*message.mutable_labels())[text(key)] = text(value);
  return message;
}

void WriteOutputs(const TensorList& outputs, bool as_bytes, int64_t limit,
                  v1::Work& work) {
  int64_t bytes = 0;
  int64_t numbers = 0;
  for (const Tensor& output : outputs) {
    bytes += output.bytes();
    numbers += output.bytes() / AlignmentOf(output.dtype());
  }
  work.set_outputs_omitted(
      bytes > limit ||
      (!as_bytes && numbers > std::min(kMaxInlineNumbers, limit / 8)));
  for (const Tensor& output : outputs) {
    v1::Tensor& message = *work.add_outputs();
    WriteTensorType(output, message);
    if (!work.outputs_omitted())
      (as_bytes ? WriteBytes : WriteNumbers)(output, message);
  }
}

}  // namespace muster
