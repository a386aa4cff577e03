#ifndef MUSTER_CORE_BUCKET_BUCKETER_H_
#define MUSTER_CORE_BUCKET_BUCKETER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/bucket/grad_bucket.h"
#include "core/work/work.h"

namespace muster {

// Starts the reduction of a bucket. The first tensor of the work's result is
// the reduced buffer, in the parameters' dtype; if that is other memory than
// the bucket came with, it is copied there. A hook gets a copy of the bucket,
// which it may change. It must not call MarkReady or Finish.
using BucketHook = std::function<Work(GradBucket& bucket)>;

struct BucketOptions {
  // A bucket is closed before it would pass this size. A larger parameter gets
  // a bucket of its own.
  int64_t bucket_bytes = int64_t{25} << 20;
};

// Overlaps the reduction of gradients with the backward pass that makes them:
//
//   for each parameter i, in any order:
//     write its gradient into bucketer.gradient(i); bucketer.MarkReady(i)
//   bucketer.Finish(), then read the reduced gradients from the same place
//
// Parameters go into shared-memory buckets from the last to the first, which is
// the order of a backward pass, and each bucket has one dtype. Buckets are
// launched in the order of their indices, whatever the order of MarkReady, so
// all ranks that have the same parameters and options match. Thread-safe.
class Bucketer {
 public:
  static absl::StatusOr<std::unique_ptr<Bucketer>> Create(
      const TensorList& parameters, BucketHook hook,
      const BucketOptions& options = {});

  const std::vector<GradBucket>& buckets() const { return buckets_; }
  // The gradient of the parameter at this position in the list.
  const Tensor& gradient(size_t parameter) const {
    return gradients_.at(parameter);
  }

  // Serves the buckets that are launched from now on.
  void SetHook(BucketHook hook);

  // Launches each bucket that this completes, or that was waiting for it. Fails
  // for an unknown parameter, or one that is marked twice in a step.
  absl::Status MarkReady(size_t parameter, CallSite site = CallSite::Current());

  // Waits for all buckets, returns the first error, and begins the next step.
  // If a gradient is not ready, it says which and changes nothing.
  absl::Status Finish();

 private:
  Bucketer() = default;
  void BeginStep() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Work Launch(size_t bucket, CallSite site)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::vector<GradBucket> buckets_;
  // By parameter.
  TensorList gradients_;
  std::vector<size_t> bucket_of_;

  // Held while a hook runs, which is what keeps the launches in order.
  absl::Mutex mutex_;
  BucketHook hook_ ABSL_GUARDED_BY(mutex_);
  int64_t step_ ABSL_GUARDED_BY(mutex_) = -1;
  std::vector<bool> ready_ ABSL_GUARDED_BY(mutex_);
  // By bucket, how many gradients are not ready.
  std::vector<size_t> missing_ ABSL_GUARDED_BY(mutex_);
  std::vector<Work> launched_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

#endif  // MUSTER_CORE_BUCKET_BUCKETER_H_
