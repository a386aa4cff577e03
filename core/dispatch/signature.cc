#include "core/dispatch/signature.h"

#include <xxhash.h>

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/bytes.h"
#include "core/base/text.h"

namespace muster {

Signature::Signature(const Call& call)
    : op_(call.op), scalars_(call.scalars), name_(call.name) {
  thread_local std::string canonical;
  canonical.clear();
  ByteWriter writer(canonical);
  writer.PutString(op_->name);
  writer.PutString(name_);
  for (const int64_t scalar : scalars_) writer.Put(scalar);
  for (size_t parameter = 0; parameter < op_->tensors.size(); ++parameter) {
    if (!Reads(op_->tensors[parameter].access)) continue;
    writer.Put(call.list_sizes[parameter]);
    for (const Operand& tensor : call.tensors(parameter)) {
      writer.Put(tensor.dtype);
      writer.Put(static_cast<uint8_t>(tensor.shape.size()));
      for (const int64_t extent : tensor.shape) writer.Put(extent);
      if (tensors_++ > 0) continue;
      dtype_ = tensor.dtype;
      shape_ = tensor.shape;
    }
  }
  const XXH128_hash_t hash = XXH3_128bits(canonical.data(), canonical.size());
  digest_ = {hash.low64, hash.high64};
}

std::string Signature::ToString() const {
  std::vector<std::string> parts;
  for (size_t i = 0; i < scalars_.size(); ++i) {
    const Operator::ScalarParameter& parameter = op_->scalars[i];
    if (parameter.type == Operator::ScalarParameter::kReduceOp) {
      parts.emplace_back(NameOf(static_cast<ReduceOp>(scalars_[i])));
    } else if (parameter.type == Operator::ScalarParameter::kRank ||
               scalars_[i] != 0) {
      parts.push_back(absl::StrCat(parameter.label, " ", scalars_[i]));
    }
  }
  if (tensors_ > 0)
    parts.push_back((tensors_ > 1 ? absl::StrCat(tensors_, " x ") : "") +
                    DescribeTensor(dtype_, shape_));
  if (!name_.empty()) parts.push_back("name " + Quoted(name_));
  return absl::StrCat(op_->name, "(", absl::StrJoin(parts, ", "), ")");
}

}  // namespace muster
