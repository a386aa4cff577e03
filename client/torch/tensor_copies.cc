#include "client/torch/tensor_copies.h"

#include <ATen/ATen.h>
#include <ATen/core/LegacyTypeDispatch.h>

#include <cstring>
#include <limits>

namespace muster::adapter {
namespace {

at::Tensor EmptyLike(const at::Tensor& tensor) {
  return at::empty(tensor.sizes(), tensor.options());
}

at::Tensor ContiguousCopy(const at::Tensor& tensor) {
  return EmptyLike(tensor).copy_(tensor);
}

at::Tensor CopyOfOutput(const muster_tensor& output, c10::ScalarType type) {
  at::Tensor tensor = at::empty(
      c10::IntArrayRef(output.shape, output.dimensions), at::dtype(type));
  if (tensor.numel() > 0)
    std::memcpy(tensor.data_ptr(), output.data, tensor.nbytes());
  return tensor;
}

std::optional<Error> WriteSparse(muster_work* work, const at::Tensor& target) {
  const muster_tensor* outputs = nullptr;
  int64_t count = 0;
  if (std::optional<Error> error =
          Error::Take(muster_work_result(work, &outputs, &count)))
    return error;
  target.copy_(at::_sparse_coo_tensor_unsafe(
      CopyOfOutput(outputs[0], at::kLong),
      CopyOfOutput(outputs[1], target.scalar_type()), target.sizes(),
      target.options(), /*is_coalesced=*/true));
  return std::nullopt;
}

// torch refuses to copy into an expanded tensor.
void WriteDense(at::Tensor result, at::Tensor target) {
  for (int64_t d = 0; d < target.dim(); ++d) {
    if (target.stride(d) != 0 || target.size(d) <= 1) continue;
    target = target.narrow(d, 0, 1);
    result = result.narrow(d, 0, 1);
  }
  target.copy_(result);
}

// Between workers, different elements of a tensor are summed in different
// orders. So equal operands can give results that differ by rounding.
bool DifferOnlyByRounding(const at::Tensor& left, const at::Tensor& right,
                          int ranks) {
  if (!left.is_floating_point() && !left.is_complex()) return false;
  const at::Tensor a = left.to(at::kComplexDouble);
  const at::Tensor b = right.to(at::kComplexDouble);
  const c10::ScalarType real = c10::toRealValueType(left.scalar_type());
  // Narrow floats are summed in float32, and can then round to neighbours.
  const double tolerance =
      real == at::kDouble ? 64 * ranks * std::numeric_limits<double>::epsilon()
      : real == at::kFloat
          ? 64 * ranks * double{std::numeric_limits<float>::epsilon()}
          : 1.0 / 128;
  return at::allclose(a, b, tolerance, /*atol=*/0, /*equal_nan=*/true);
}

}  // namespace

bool TensorCopies::IsNeeded(const Call& call, int ranks) {
  for (const Operands* operands : {&call.inputs, &call.outputs}) {
    for (const at::Tensor& tensor : operands->tensors) {
      if (tensor.is_sparse() || tensor.is_neg() || tensor.is_conj() ||
          operands->NeedsContiguous(tensor, ranks))
        return true;
    }
  }
  return false;
}

TensorCopies::TensorCopies(const Call& call)
    : call_(call), inputs_(call.inputs), outputs_(call.outputs) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  if (call.is_sparse()) {
    const at::Tensor& sparse = call.inputs.tensors[0];
    inputs_ = {{sparse._indices(), sparse._values(),
                at::tensor(sparse.sizes(), at::kLong)},
               Operands::kExact};
    return;
  }
  for (at::Tensor& tensor : inputs_.tensors) tensor = ContiguousCopy(tensor);
  for (at::Tensor& tensor : outputs_.tensors) tensor = EmptyLike(tensor);
}

std::optional<Error> TensorCopies::WriteBack(muster_work* work,
                                             int ranks) const {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  if (call_.is_sparse()) return WriteSparse(work, call_.inputs.tensors[0]);
  const Tensors& results = (call_.writes_inputs ? inputs_ : outputs_).tensors;
  const Tensors& targets = call_.written();
  for (size_t i = 0; i < targets.size(); ++i) {
    WriteDense(results[i], targets[i]);
    if (targets[i].numel() == 0 || targets[i].is_non_overlapping_and_dense())
      continue;
    const at::Tensor written = ContiguousCopy(targets[i]);
    if (std::memcmp(written.data_ptr(), results[i].data_ptr(),
                    written.nbytes()) == 0 ||
        (call_.reduce_op != 0 &&
         DifferOnlyByRounding(written, results[i], ranks)))
      continue;
    return Error{.message =
                     c10::str(call_.op,
                              " cannot store its result: elements of the "
                              "output overlap each other (it is "
                              "expanded, or a sliding window), and they got "
                              "different values; pass tensor.contiguous()")};
  }
  return std::nullopt;
}

}  // namespace muster::adapter
