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
  // `buffer` holds the gradients of `parameters` in order, so it has as many
  // elements as all of them together. If `sparse_gradient_indices` is given,
  // there is only one parameter, and `buffer` holds the rows with those
  // indices.
  GradBucket(size_t index, size_t bucket_count, Tensor buffer,
             TensorList parameters,
             std::optional<Tensor> sparse_gradient_indices = std::nullopt);

  // Buckets are launched in the order of their indices.
  size_t index() const { return index_; }
  size_t bucket_count() const { return bucket_count_; }
  bool is_last() const { return index_ + 1 == bucket_count_; }

  // Returns the name for the bucket's collectives, such as "step 12, bucket 0".
  // The name keeps them from being matched with the collectives of another
  // bucket of the same size.
  std::string name() const;
  void set_step(int64_t step) { step_ = step; }

  const Tensor& buffer() const { return buffer_; }
  // Replaces the buffer. Fails unless `buffer` is contiguous and has the same
  // number of elements as the old buffer. Its dtype may differ.
  absl::Status set_buffer(Tensor buffer);

  // These return each gradient's offset in the buffer, its length and its
  // shape. Offsets and lengths are counted in elements.
  const std::vector<int64_t>& offsets() const { return offsets_; }
  const std::vector<int64_t>& lengths() const { return lengths_; }
  const std::vector<Shape>& sizes() const { return sizes_; }

  const TensorList& parameters() const { return parameters_; }
  // Returns views of the buffer that have the parameters' shapes. For a sparse
  // bucket, returns the buffer itself.
  TensorList gradients() const;
  // Returns the indices of the rows that the buffer holds, or std::nullopt if
  // the bucket is dense.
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
