#ifndef MUSTER_CORE_MESSAGE_TENSOR_MESSAGE_H_
#define MUSTER_CORE_MESSAGE_TENSOR_MESSAGE_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "core/ops/operand.h"
#include "muster/v1/call.pb.h"

namespace muster {

// Converts between v1::Tensor and tensors in memory. The Read functions
// validate all input and allocate no tensor memory. Their errors name the field
// that is wrong.

inline v1::Dtype ToProto(DType dtype) {
  return static_cast<v1::Dtype>(static_cast<int>(dtype) + 1);
}
absl::StatusOr<DType> ReadDType(v1::Dtype dtype);

bool HasElements(const v1::Tensor& message);

// Reads the dtype, shape and element count. Fails if the message has elements
// and their number does not match the shape.
absl::StatusOr<Operand> ReadTensorType(const v1::Tensor& message);

// Copies the elements into `tensor`, which must be the result of
// ReadTensorType() with `data` set. Fails if the dtype cannot hold one of the
// numbers.
absl::Status ReadElements(const v1::Tensor& message, const Operand& tensor);

void WriteTensorType(const Tensor& tensor, v1::Tensor& message);
// WriteBytes() and WriteNumbers() add the tensor's elements to the message.
void WriteBytes(const Tensor& tensor, v1::Tensor& message);
// `tensor` must be contiguous.
void WriteNumbers(const Tensor& tensor, v1::Tensor& message);

}  // namespace muster

#endif  // MUSTER_CORE_MESSAGE_TENSOR_MESSAGE_H_
