// The bucket hooks that group.h declares.

#include "muster/group.h"

namespace muster {
namespace {

BucketHook MakeHook(Group group, std::optional<DType> wire_dtype) {
  return [group = std::move(group), wire_dtype](GradBucket& bucket) {
    AllReduceOptions options = {.reduce_op = ReduceOp::kAvg,
                                .name = bucket.name()};
    if (const std::optional<Tensor>& indices = bucket.sparse_gradient_indices();
        indices.has_value())
      return group.SparseAllReduce(
          {*indices, bucket.buffer(), bucket.sizes()[0]}, options);
    if (bucket.buffer().dtype() == DType::kFloat32)
      options.wire_dtype = wire_dtype;
    return group.AllReduce(bucket.buffer(), options);
  };
}

}  // namespace

BucketHook AverageHook(Group group) {
  return MakeHook(std::move(group), std::nullopt);
}

BucketHook CompressHook(Group group, DType wire_dtype) {
  return MakeHook(std::move(group), wire_dtype);
}

absl::StatusOr<std::unique_ptr<Bucketer>> MakeBucketer(
    const Group& group, const TensorList& parameters,
    const BucketOptions& options) {
  return Bucketer::Create(
      parameters, AverageHook(group), options,
      [group](const Tensor& flags, const std::string& name) {
        return group.AllReduce(flags,
                               {.reduce_op = ReduceOp::kBitOr, .name = name});
      });
}

}  // namespace muster
