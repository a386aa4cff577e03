#ifndef MUSTER_CLI_FORMAT_TENSOR_TEXT_H_
#define MUSTER_CLI_FORMAT_TENSOR_TEXT_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "muster/v1/call.pb.h"

namespace muster {

// Tensors as people type and read them.

// Such as "float32", in any case.
absl::StatusOr<v1::Dtype> ParseDtype(absl::string_view name);

// "[[1, 2], [3, 4]]", "1,2,3" or "7", after an optional "int64:" that overrides
// `dtype`. A complex number is a list of two.
absl::StatusOr<v1::Tensor> ParseTensor(absl::string_view text, v1::Dtype dtype);

// "float32[3] [1, 2.5, 3]". A long list is cut.
std::string FormatTensor(const v1::Tensor& tensor);

}  // namespace muster

#endif  // MUSTER_CLI_FORMAT_TENSOR_TEXT_H_
