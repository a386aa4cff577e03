#include "core/ops/signature.h"

#include <xxhash.h>

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/bytes.h"
#include "core/base/text.h"

namespace muster {

namespace {

// Formats a scalar for a signature. Returns "" for a number that has its
// default value.
std::string Describe(const Operator::ScalarParameter& parameter,
                     int64_t value) {
  using Scalar = Operator::ScalarParameter;
  if (parameter.type == Scalar::kReduceOp)
    return std::string(NameOf(static_cast<ReduceOp>(value)));
  if (parameter.type == Scalar::kWireDType)
    return value == kNone ? ""
                          : absl::StrCat(parameter.label, " ",
                                         NameOf(static_cast<DType>(value)));
  if (parameter.type == Scalar::kFloat)
    return value == FloatScalar(parameter.default_value)
               ? ""
               : absl::StrFormat("%s %.17g", parameter.label,
                                 std::bit_cast<double>(value));
  if (parameter.type == Scalar::kRankOrAny && value == kNone)
    return parameter.label + " any rank";
  if (parameter.type == Scalar::kInt &&
      static_cast<double>(value) == parameter.default_value)
    return "";
  return absl::StrCat(parameter.label, " ", value);
}

}  // namespace

Signature::Signature(const Call& call)
    : op_(call.op), scalars_(call.scalars), name_(call.name) {
  thread_local std::string canonical;
  canonical.clear();
  ByteWriter writer(canonical);
  writer.PutString(op_->name);
  writer.PutString(name_);
  for (const int64_t scalar : scalars_) writer.Put(scalar);
  for (size_t parameter = 0; parameter < op_->tensors.size(); ++parameter) {
    const absl::Span<const Operand> tensors = call.tensors(parameter);
    if (tensors_ == 0 && !tensors.empty()) {
      tensors_ = std::ssize(tensors);
      dtype_ = tensors[0].dtype;
      shape_ = tensors[0].shape;
      for (const Operand& tensor : tensors) {
        alike_ = alike_ && tensor.dtype == dtype_ && tensor.shape == shape_;
        elements_ += tensor.count;
      }
    }
    if (!SignatureHasDTypes(*op_, parameter)) continue;
    writer.Put(call.list_sizes[parameter]);
    for (const Operand& tensor : tensors) {
      if (op_->tensors[parameter].uneven) {
        writer.Put(tensor.dtype);
      } else {
        WriteType(tensor, writer);
      }
    }
  }

  const XXH128_hash_t hash = XXH3_128bits(canonical.data(), canonical.size());
  digest_ = {hash.low64, hash.high64};
}

std::string Signature::ToString() const {
  std::vector<std::string> parts;
  for (size_t i = 0; i < scalars_.size(); ++i) {
    if (std::string text = Describe(op_->scalars[i], scalars_[i]);
        !text.empty())
      parts.push_back(std::move(text));
  }
  const std::string first = DescribeTensor(dtype_, shape_);
  if (tensors_ > 0)
    parts.push_back(tensors_ == 1 ? first
                    : alike_
                        ? absl::StrCat(tensors_, " x ", first)
                        : absl::StrCat(first, " and ", tensors_ - 1, " more, ",
                                       elements_, " elements in all"));

  if (!name_.empty()) parts.push_back("name " + Quoted(name_));
  return absl::StrCat(op_->name, "(", absl::StrJoin(parts, ", "), ")");
}

}  // namespace muster
