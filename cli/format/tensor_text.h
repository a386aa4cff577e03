#ifndef MUSTER_CLI_FORMAT_TENSOR_TEXT_H_
#define MUSTER_CLI_FORMAT_TENSOR_TEXT_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "muster/v1/call.pb.h"

namespace muster {

// Converts between tensors and the text form that `muster call` uses.

// Parses a name such as "float32", ignoring case.
absl::StatusOr<v1::Dtype> ParseDtype(absl::string_view name);

// Parses text such as "[[1, 2], [3, 4]]", "1,2,3" or "7". An optional prefix
// such as "int64:" overrides `dtype`. A complex number is written as a list of
// two numbers.
absl::StatusOr<v1::Tensor> ParseTensor(absl::string_view text, v1::Dtype dtype);

// Returns text such as "float32[3] [1, 2.5, 3]". A long list is truncated.
std::string FormatTensor(const v1::Tensor& tensor);

}  // namespace muster

#endif  // MUSTER_CLI_FORMAT_TENSOR_TEXT_H_
