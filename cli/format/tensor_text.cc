#include "cli/format/tensor_text.h"

#include <charconv>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/message/tensor_message.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"

namespace muster {
namespace {

using google::protobuf::Value;

constexpr size_t kMaxShown = 32;

// Appends the numbers in `value` to `tensor`. Returns false if a number is
// invalid, or if `value` does not match the tensor's shape from dimension
// `depth` on.
bool Flatten(const Value& value, int depth, v1::Tensor& tensor) {
  if (depth < tensor.shape_size()) {
    const auto& items = value.list_value().values();
    return value.has_list_value() && items.size() == tensor.shape(depth) &&
           std::all_of(items.begin(), items.end(), [&](const Value& item) {
             return Flatten(item, depth + 1, tensor);
           });
  }
  if (tensor.dtype() == v1::DTYPE_INT64 || tensor.dtype() == v1::DTYPE_UINT64) {
    // A JSON number is exact only below 2^53.
    if (value.has_number_value() && !(std::abs(value.number_value()) < 0x1p53))
      return false;
    const std::string digits =
        value.has_number_value()
            ? absl::StrFormat("%.17g", value.number_value())
            : value.string_value();
    return tensor.dtype() == v1::DTYPE_INT64
               ? absl::SimpleAtoi(digits, tensor.mutable_int64_values()->Add())
               : absl::SimpleAtoi(digits,
                                  tensor.mutable_uint64_values()->Add());
  }
  // JSON has NaN and infinity only as strings.
  double number = value.has_bool_value()
                      ? static_cast<double>(value.bool_value())
                      : value.number_value();
  if (!value.has_bool_value() && !value.has_number_value() &&
      !absl::SimpleAtod(value.string_value(), &number))
    return false;
  tensor.add_values(number);
  return true;
}

// Returns the shortest text that parses back to the same number.
template <typename T>
std::string Shortest(T number) {
  char text[32];
  return {text, std::to_chars(std::begin(text), std::end(text), number).ptr};
}

}  // namespace

absl::StatusOr<v1::Dtype> ParseDtype(absl::string_view name) {
  std::vector<absl::string_view> known;
  for (int i = 0; i < kDTypeCount; ++i) {
    if (absl::EqualsIgnoreCase(
            known.emplace_back(NameOf(static_cast<DType>(i))), name))
      return ToProto(static_cast<DType>(i));
  }
  return Invalid("dtype ", Quoted(name), " is unknown; use one of ",
                 absl::StrJoin(known, ", "));
}

absl::StatusOr<v1::Tensor> ParseTensor(absl::string_view text,
                                       v1::Dtype dtype) {
  if (const size_t colon = text.find(':'); colon != absl::string_view::npos) {
    MUSTER_ASSIGN_OR_RETURN(
        dtype, ParseDtype(absl::StripAsciiWhitespace(text.substr(0, colon))));
    text.remove_prefix(colon + 1);
  }
  Value list;
  const bool parsed = google::protobuf::util::JsonStringToMessage(
                          absl::StrCat("[", text, "]"), &list)
                          .ok();
  const Value& value =
      list.list_value().values_size() == 1 ? list.list_value().values(0) : list;
  v1::Tensor tensor;
  tensor.set_dtype(dtype);
  for (const Value* first = &value; first->has_list_value();
       first = &first->list_value().values(0)) {
    tensor.add_shape(first->list_value().values_size());
    if (first->list_value().values().empty()) break;
  }
  if (!parsed || absl::EndsWith(text, ",") || !Flatten(value, 0, tensor))
    return Invalid(Quoted(text), " is not a valid tensor of ",
                   NameOf(*ReadDType(dtype)),
                   ": give a number or JSON lists of equal lengths, as one "
                   "word, such as '[[1, 2], [3, 4]]'; nan, inf and integers of "
                   "2^53 and above must be in double quotes");

  if (dtype == v1::DTYPE_COMPLEX64 || dtype == v1::DTYPE_COMPLEX128) {
    if (tensor.shape().empty() || *tensor.shape().rbegin() != 2)
      return Invalid(
          Quoted(text),
          " is not complex: write each element as [REAL, IMAGINARY]");
    tensor.mutable_shape()->RemoveLast();
  }
  return tensor;
}

std::string FormatTensor(const v1::Tensor& tensor) {
  const DType dtype = ReadDType(tensor.dtype()).value_or(DType::kUInt8);
  std::vector<std::string> numbers;
  for (const double value : tensor.values())
    numbers.push_back(
        !IsFloat(PartOf(dtype))   ? Shortest(static_cast<int64_t>(value))
        : AlignmentOf(dtype) == 8 ? Shortest(value)
                                  : Shortest(static_cast<float>(value)));
  for (const int64_t value : tensor.int64_values())
    numbers.push_back(Shortest(value));
  for (const uint64_t value : tensor.uint64_values())
    numbers.push_back(Shortest(value));
  if (numbers.size() > kMaxShown) {
    numbers.resize(kMaxShown);
    numbers.emplace_back("...");
  }
  return absl::StrCat(
      DescribeTensor(dtype, tensor.shape()),
      numbers.empty() ? ""
                      : absl::StrCat(" [", absl::StrJoin(numbers, ", "), "]"));
}

}  // namespace muster
