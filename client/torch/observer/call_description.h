#ifndef MUSTER_CLIENT_TORCH_OBSERVER_CALL_DESCRIPTION_H_
#define MUSTER_CLIENT_TORCH_OBSERVER_CALL_DESCRIPTION_H_

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <array>
#include <optional>
#include <string>

#include "muster/muster.h"

namespace muster::adapter {

// Describes the calls of one of torch's c10d operators. It finds the arguments
// by their names and types, so it needs no change when torch adds an argument.
class CallDescriber {
 public:
  using Arguments = c10::ArrayRef<c10::IValue>;
  using Text = std::array<char, 104>;

  explicit CallDescriber(const c10::FunctionSchema& schema);

  int64_t op() const { return op_; }
  // The device of the call's tensors, or the CPU if it has none.
  c10::Device DeviceOf(Arguments arguments) const;
  // False if the caller has asked for a synchronous call.
  bool IsAsync(Arguments arguments) const;
  // Sets the operator, the signature, the digest, the bytes, the peer and the
  // tag. The signature is written to `text`.
  void Describe(Arguments arguments, Text& text,
                muster_watched_call& call) const;

 private:
  int64_t op_;
  std::string name_;
  // The positions of arguments. The signature shows the tensors of `shown_`.
  // The tensors of `compared_` have the same number of elements on all ranks.
  std::optional<int> shown_;
  std::optional<int> compared_;
  std::optional<int> reduce_op_;
  std::optional<int> root_;
  std::optional<int> peer_;
  std::optional<int> tag_;
  std::optional<int> async_;
};

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_OBSERVER_CALL_DESCRIPTION_H_
