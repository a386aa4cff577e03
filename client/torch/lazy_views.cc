// Lets lazily negated or conjugated views reach the backend.
//
// torch's own handling of such a view, like `z.conj().imag`, passes a temporary
// copy to the operator. A collective would then write its result into that
// copy, and leave the view unchanged without an error.

#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace muster::adapter {
namespace {

c10::IValue Resolved(const c10::IValue& value, c10::DispatchKey key) {
  if (value.isTensor())
    return key == c10::DispatchKey::Negative ? value.toTensor().resolve_neg()
                                             : value.toTensor().resolve_conj();
  if (!value.isTensorList()) return value;
  c10::List<at::Tensor> tensors;
  for (const c10::IValue& each : value.toListRef())
    tensors.push_back(Resolved(each, key).toTensor());
  return tensors;
}

template <c10::DispatchKey kKey>
void PassLazyViews(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                   c10::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const size_t first = stack->size() - schema.arguments().size();
  const auto group =
      (*stack)[first +
               schema.argumentIndexWithName("process_group").value_or(0)]
          .toCustomClass<c10d::ProcessGroup>();
  // Other backends get the copies that they would get without Muster. The name
  // is also that of the wrapper which torch adds in its debug mode.
  if (!keys.has(c10::DispatchKey::CPU) ||
      group->getBackend(c10::kCPU)->getBackendName() != "muster") {
    for (size_t i = first; i < stack->size(); ++i)
      (*stack)[i] = Resolved((*stack)[i], kKey);
  }
  op.redispatchBoxed(
      keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kKey), stack);
}

template <c10::DispatchKey kKey>
void RegisterForAllCollectives(torch::Library& library) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op =
        name.name.starts_with("c10d::") ? dispatcher.findSchema(name)
                                        : std::nullopt;
    if (op.has_value() &&
        op->schema().argumentIndexWithName("process_group").has_value() &&
        !op->hasKernelForDispatchKey(kKey))
      library.impl(
          c10::toString(name).c_str(),
          torch::CppFunction::makeFromBoxedFunction<&PassLazyViews<kKey>>());
  }
}

}  // namespace

TORCH_LIBRARY_IMPL(c10d, Negative, library) {
  RegisterForAllCollectives<c10::DispatchKey::Negative>(library);
}

TORCH_LIBRARY_IMPL(c10d, Conjugate, library) {
  RegisterForAllCollectives<c10::DispatchKey::Conjugate>(library);
}

}  // namespace muster::adapter
