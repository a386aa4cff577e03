#ifndef MUSTER_CORE_OPS_SIGNATURE_H_
#define MUSTER_CORE_OPS_SIGNATURE_H_

#include <array>
#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "core/ops/operator.h"

namespace muster {

using Digest = std::array<uint64_t, 2>;

// Whether ranks must agree on the number and the dtypes of a parameter's
// tensors. This is true for inputs, unless only one rank provides them.
inline bool SignatureHasDTypes(const Operator& op, size_t parameter) {
  return Reads(op.tensors[parameter].access) &&
         !(op.tensors[parameter].uneven && op.source_rank != nullptr);
}

// Summarizes the parts of a call that all ranks must agree on: the operator,
// its scalars, the call's name, the dtypes of the inputs, and their shapes
// unless the parameter is uneven. The size of a Signature is bounded, however
// many tensors the call has.
class Signature {
 public:
  // `call` must be bound.
  explicit Signature(const Call& call);

  const Operator& op() const { return *op_; }
  const Digest& digest() const { return digest_; }
  // Such as "broadcast(root 0, int64[1])".
  std::string ToString() const;

 private:
  const Operator* op_;
  Digest digest_;
  absl::InlinedVector<int64_t, 4> scalars_;
  std::string name_;
  // For ToString(), a summary of the first non-empty tensor parameter: its
  // number of tensors, and the dtype and shape of its first tensor.
  int64_t tensors_ = 0;
  DType dtype_ = DType::kFloat32;
  Shape shape_;
  bool alike_ = true;
  int64_t elements_ = 0;
};

}  // namespace muster

#endif  // MUSTER_CORE_OPS_SIGNATURE_H_
