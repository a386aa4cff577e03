#ifndef MUSTER_CLIENT_TORCH_CALL_H_
#define MUSTER_CLIENT_TORCH_CALL_H_

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "client/torch/python.h"
#include "muster/muster.h"

namespace muster::adapter {

using Tensors = std::vector<at::Tensor>;

// The inputs or the outputs of a call.
struct Operands {
  // How each tensor becomes one or several of the operator's.
  enum Split : uint8_t {
    kWhole,
    // Whole, and with its dimensions of size 1, which the others leave out.
    kExact,
    // Whole, but with one dimension, so that only its size counts.
    kFlat,
    // An equal part for each rank.
    kEqualParts,
    // A part with a given number of rows for each rank.
    kRows,
  };

  // Whether `tensor` can be split like this only after it has been copied.
  bool NeedsContiguous(const at::Tensor& tensor, int ranks) const;

  Tensors tensors;
  Split split = kWhole;
  std::vector<int64_t> rows;
};

// One call of a Muster operator on torch's tensors. See muster_call.
struct Call {
  // Throws a ValueError if Muster cannot take these tensors.
  void Check(int ranks) const;

  // Submits the call, as muster_submit() does. Its tensors must be dense, and
  // must have passed Check().
  muster_error* Submit(const muster_group* group, const Operands& actual_inputs,
                       const Operands& actual_outputs, uint64_t origin_id,
                       bool reordered, muster_work** work) const;

  // The tensors that the call's work returns to the program.
  const Tensors& results() const {
    const bool has_outputs =
        !outputs.tensors.empty() || std::string_view(op) == "gather";
    return (has_outputs ? outputs : inputs).tensors;
  }
  bool is_sparse() const {
    return writes_inputs && !inputs.tensors.empty() &&
           inputs.tensors[0].is_sparse();
  }
  // The tensors that it writes, which are none for a send.
  const Tensors& written() const {
    return (writes_inputs ? inputs : outputs).tensors;
  }
  // Whether any of its tensors may have a byte in common with one of `tensors`.
  bool Uses(const Tensors& tensors) const;

  const char* op;
  Operands inputs;
  Operands outputs;
  bool writes_inputs = false;
  bool is_transfer = false;
  c10::SmallVector<muster_argument, 3> arguments;
  int64_t reduce_op = 0;
  int64_t timeout = 0;
  std::string name;
  CallSite site;
};

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_CALL_H_
