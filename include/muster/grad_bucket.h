#ifndef MUSTER_GRAD_BUCKET_H_
#define MUSTER_GRAD_BUCKET_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "muster/tensor.h"

namespace muster {

// The gradients of some parameters, flattened into one buffer so that they are
// reduced together. Copies share the buffer's memory.
class GradBucket {
 public:
  // `buffer` holds as many elements as the `parameters`, in their order; or
  // with `sparse_gradient_indices`, those rows of its one parameter.
  GradBucket(size_t index, size_t bucket_count, Tensor buffer,
             TensorList parameters,
             std::optional<Tensor> sparse_gradient_indices = std::nullopt);

  // Buckets are launched in the order of their indices.
  size_t index() const { return index_; }
  size_t bucket_count() const { return bucket_count_; }
  bool is_last() const { return index_ + 1 == bucket_count_; }

  // "step 12, bucket 0": the name for the bucket's collectives, which keeps
  // them from being matched with those of another bucket of the same size.
  std::string name() const;
  void set_step(int64_t step) { step_ = step; }

  const Tensor& buffer() const { return buffer_; }
  // Fails unless `buffer` is contiguous and has as many elements. Its dtype may
  // differ.
  absl::Status set_buffer(Tensor buffer);

  // For each gradient: where it starts in the buffer and how long it is, in
  // elements, and its shape.
  const std::vector<int64_t>& offsets() const { return offsets_; }
  const std::vector<int64_t>& lengths() const { return lengths_; }
  const std::vector<Shape>& sizes() const { return sizes_; }

  const TensorList& parameters() const { return parameters_; }
  // Views of the buffer, in the parameters' shapes. Of a sparse bucket, the
  // buffer.
  TensorList gradients() const;
  // For a sparse gradient, the rows that the buffer holds. None if it is dense.
  const std::optional<Tensor>& sparse_gradient_indices() const {
    return sparse_gradient_indices_;
  }

 private:
  size_t index_;
  size_t bucket_count_;
  int64_t step_ = 0;
  Tensor buffer_;
  TensorList parameters_;
  std::vector<int64_t> offsets_;
  std::vector<int64_t> lengths_;
  std::vector<Shape> sizes_;
  std::optional<Tensor> sparse_gradient_indices_;
};

}  // namespace muster

#endif  // MUSTER_GRAD_BUCKET_H_
