#ifndef MUSTER_CLIENT_TORCH_TENSOR_COPIES_H_
#define MUSTER_CLIENT_TORCH_TENSOR_COPIES_H_

#include <optional>

#include "client/torch/call.h"
#include "client/torch/error.h"
#include "muster/muster.h"

namespace muster::adapter {

// Copies of a call's tensors, for the few calls that Muster cannot run on the
// tensors themselves: those with sparse tensors, with lazily negated or
// conjugated views, or with outputs that overlap.
class TensorCopies {
 public:
  // Whether one of the call's tensors, taken by itself, needs a copy. This does
  // not look for overlaps, which Muster detects.
  static bool IsNeeded(const Call& call, int ranks);

  // Reads the call's inputs. `call` must outlive this object.
  explicit TensorCopies(const Call& call);

  const Operands& inputs() const { return inputs_; }
  const Operands& outputs() const { return outputs_; }

  // Copies the results of `work`, which has succeeded, into the call's tensors.
  // Where two of those overlap, the later one wins.
  std::optional<Error> WriteBack(muster_work* work, int ranks) const;

 private:
  const Call& call_;
  Operands inputs_;
  Operands outputs_;
};

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_TENSOR_COPIES_H_
