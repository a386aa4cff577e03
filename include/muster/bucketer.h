#ifndef MUSTER_BUCKETER_H_
#define MUSTER_BUCKETER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "muster/grad_bucket.h"
#include "muster/work.h"

namespace muster {

// Starts the reduction of a bucket. The first tensor of the work's result is
// the reduced buffer, in the parameters' dtype; if that is other memory than
// the bucket came with, it is copied there. A hook gets a copy of the bucket,
// which it may change. Marking a parameter or finishing the step from within a
// hook fails. For a sparse bucket, the result is the indices and the rows.
using BucketHook = std::function<Work(GradBucket& bucket)>;

// Starts replacing each byte of `flags` by its OR over all ranks, in a
// collective called `name`.
using UsageHook =
    std::function<Work(const Tensor& flags, const std::string& name)>;

struct BucketOptions {
  // A bucket is closed before it would pass this size. A larger parameter gets
  // a bucket of its own.
  int64_t bucket_bytes = int64_t{25} << 20;
  // The positions of the parameters whose gradients are some of their rows,
  // such as embeddings. Each gets a bucket of its own.
  std::vector<size_t> sparse_parameters;
  // Makes Finish() take what is not marked as unused, and find out with one
  // more small collective which parameters any rank has used.
  bool find_unused_parameters = false;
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
      const BucketOptions& options = {}, UsageHook usage_hook = nullptr);

  const std::vector<GradBucket>& buckets() const { return buckets_; }
  // The gradient of the parameter at this position in the list. Empty for a
  // sparse one.
  const Tensor& gradient(size_t parameter) const {
    return gradients_.at(parameter);
  }

  // After Finish(), the reduced gradient of a sparse parameter. None for a
  // dense one.
  std::optional<SparseTensor> sparse_gradient(size_t parameter) const;
  // Whether the last step gave it a gradient: on any rank with
  // find_unused_parameters, and otherwise on this one. An optimizer should skip
  // one that got none.
  bool was_used(size_t parameter) const;

  // Serves the buckets that are launched from now on.
  void SetHook(BucketHook hook);

  // Launches each bucket that this completes, or that was waiting for it. Fails
  // for an unknown parameter, or one that is marked twice in a step.
  absl::Status MarkReady(size_t parameter, CallSite site = CallSite::Current());

  // The same for a sparse parameter. `rows` has one for each of the int64
  // `indices`, and both must stay until Finish().
  absl::Status MarkSparseReady(size_t parameter, Tensor indices, Tensor rows,
                               CallSite site = CallSite::Current());
  // The same for a parameter that gets no gradient on this rank in this step.
  // It counts as zero.
  absl::Status MarkUnused(size_t parameter,
                          CallSite site = CallSite::Current());

  // Waits for all buckets, returns the first error, and begins the next step.
  // If a gradient is not ready, it says which and changes nothing.
  absl::Status Finish(CallSite site = CallSite::Current());

 private:
  Bucketer() = default;
  absl::Status AddBucket(const TensorList& parameters,
                         const std::vector<size_t>& members,
                         size_t bucket_count, bool sparse)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Null within a hook, which runs with the mutex held.
  absl::Mutex* LockToTake() const;
  absl::Status CheckNotInHook() const;
  absl::Status CheckUnmarked(size_t parameter) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Mark(size_t parameter, bool used, CallSite site)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Collect(size_t index) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void BeginStep() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Work Launch(size_t index, CallSite site)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::vector<GradBucket> buckets_;
  // By parameter.
  TensorList gradients_;
  std::vector<size_t> bucket_of_;
  // Null unless unused parameters are to be found.
  UsageHook usage_hook_;

  // Held while a hook runs, which is what keeps the launches in order.
  mutable absl::Mutex mutex_;
  std::atomic<std::thread::id> hook_thread_;
  BucketHook hook_ ABSL_GUARDED_BY(mutex_);
  int64_t step_ ABSL_GUARDED_BY(mutex_) = -1;
  std::vector<bool> ready_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint8_t> used_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint8_t> was_used_ ABSL_GUARDED_BY(mutex_);
  // By bucket.
  std::map<size_t, SparseTensor> sparse_gradients_ ABSL_GUARDED_BY(mutex_);
  // By bucket, how many gradients are not ready.
  std::vector<size_t> missing_ ABSL_GUARDED_BY(mutex_);
  std::vector<Work> launched_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

#endif  // MUSTER_BUCKETER_H_
