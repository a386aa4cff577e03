#include "server/coordinator/state/workers/catalog.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "core/dispatch/key_choice.h"
#include "core/message/call_message.h"
#include "core/ops/signature.h"

namespace muster {
namespace {

using Scalar = Operator::ScalarParameter;

absl::Status AddKernel(
    const Operator& op, DispatchKey key,
    google::protobuf::RepeatedPtrField<v1::Kernel>& kernels) {
  MUSTER_ASSIGN_OR_RETURN(
      const SafeKernelFunction function,
      Dispatcher::Global().Choose(op, KeySet::Local().With(key)));
  v1::Kernel& kernel = *kernels.Add();
  kernel.set_key(std::string(NameOf(key)));
  kernel.set_debug(function.debug());
  kernel.set_fallback(function.op() == nullptr);
  return absl::OkStatus();
}

}  // namespace

v1::ListOperatorsResponse DescribeOperators() {
  v1::ListOperatorsResponse response;
  for (const Operator* op : Dispatcher::Global().List()) {
    v1::OperatorInfo& info = *response.add_operators();
    info.set_name(op->name);
    info.set_summary(op->summary);
    info.set_schema(op->Schema());
    for (const Scalar& scalar : op->scalars) {
      if (scalar.is_number())
        (*info.mutable_arguments())[scalar.name] = scalar.default_value;
    }
    if (op->form == Operator::kTransfer) continue;
    for (const DispatchKey key :
         {op->form == Operator::kWhole ? DispatchKey::kWhole
                                       : DispatchKey::kSliced,
          DispatchKey::kCompressed, DispatchKey::kEnvelope, DispatchKey::kGloo,
          DispatchKey::kLocal})
      AddKernel(*op, key, *info.mutable_kernels()).IgnoreError();
  }
  return response;
}

absl::StatusOr<v1::ExplainResponse> ExplainCall(
    const v1::ExplainRequest& request) {
  const int workers = request.workers() == 0 ? 1 : request.workers();
  const int size = request.size() == 0 ? workers : request.size();
  if (size < 1 || size > kMaxGroupSize || workers < 1 || workers > size)
    return Invalid("size is ", size, " and workers ", workers,
                   "; they must be from 1 to ", kMaxGroupSize,
                   ", with no more workers than ranks");
  if (request.rank() < 0 || request.rank() >= size)
    return Invalid("rank is ", request.rank(),
                   ", but the group has ranks 0 to ", size - 1);
  MUSTER_ASSIGN_OR_RETURN(const Call call,
                          ReadCall(request.call(), request.rank(), size));
  v1::ExplainResponse response;
  response.set_signature(Signature(call).ToString());
  if (call.is_transfer()) return response;

  Layout layout = {std::vector<int>(size), {{request.rank()}}};
  const bool sliced =
      ShapeTable(layout, {&call}).StepAt(0) != ShapeTable::kRest;
  for (KeySet keys =
           ChooseKeys(call, workers, FitsInEnvelope({&call}, size), sliced);
       ; keys = keys.Rest()) {
    MUSTER_RETURN_IF_ERROR(
        AddKernel(*call.op, keys.highest(), *response.mutable_kernels()));
    if (keys.highest() == DispatchKey::kLocal) return response;
  }
}

}  // namespace muster
