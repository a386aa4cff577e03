#ifndef MUSTER_CORE_MESSAGE_TENSOR_MESSAGE_H_
#define MUSTER_CORE_MESSAGE_TENSOR_MESSAGE_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "core/ops/operand.h"
#include "muster/v1/call.pb.h"

namespace muster {

// v1::Tensor, to and from memory. The readers trust nothing, allocate nothing,
// and name the field that is wrong.

inline v1::Dtype ToProto(DType dtype) {
  return static_cast<v1::Dtype>(static_cast<int>(dtype) + 1);
}
absl::StatusOr<DType> ReadDType(v1::Dtype dtype);

bool HasElements(const v1::Tensor& message);

// The dtype, shape and count. Fails if the message has elements and their
// number does not fit.
absl::StatusOr<Operand> ReadTensorType(const v1::Tensor& message);

// `tensor` is what ReadTensorType() returned, with memory. Fails for a number
// that its dtype cannot hold.
absl::Status ReadElements(const v1::Tensor& message, const Operand& tensor);

void WriteTensorType(const Tensor& tensor, v1::Tensor& message);
// These add the elements.
void WriteBytes(const Tensor& tensor, v1::Tensor& message);
// `tensor` must be contiguous.
void WriteNumbers(const Tensor& tensor, v1::Tensor& message);

}  // namespace muster

#endif  // MUSTER_CORE_MESSAGE_TENSOR_MESSAGE_H_
