#include "muster/grad_bucket.h"

#include "core/base/status.h"

namespace muster {

GradBucket::GradBucket(size_t index, size_t bucket_count, Tensor buffer,
                       TensorList parameters,
                       std::optional<Tensor> sparse_gradient_indices)
    : index_(index),
      bucket_count_(bucket_count),
      buffer_(std::move(buffer)),
      parameters_(std::move(parameters)),
      sparse_gradient_indices_(std::move(sparse_gradient_indices)) {
  int64_t offset = 0;
  for (const Tensor& parameter : parameters_) {
    offsets_.push_back(offset);
    lengths_.push_back(parameter.count());
    sizes_.push_back(parameter.shape());
    offset += parameter.count();
  }
}

std::string GradBucket::name() const {
  return absl::StrCat("step ", step_, ", bucket ", index_);
}

absl::Status GradBucket::set_buffer(Tensor buffer) {
  MUSTER_RETURN_IF_ERROR(buffer.Check());
  if (!buffer.contiguous() || buffer.count() != buffer_.count()) {
    return Invalid("the buffer of bucket ", index_, " must have ",
                   buffer_.count(), " contiguous elements");
  }
  buffer_ = std::move(buffer);
  return absl::OkStatus();
}

TensorList GradBucket::gradients() const {
  if (sparse_gradient_indices_.has_value()) return {buffer_};
  TensorList views;
  for (size_t i = 0; i < offsets_.size(); ++i)
    views.push_back(buffer_.View(offsets_[i], sizes_[i]));
  return views;
}

}  // namespace muster
