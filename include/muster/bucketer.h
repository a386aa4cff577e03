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

// A hook that starts the reduction of a bucket. The first tensor of the
// returned work's result must be the reduced buffer, in the parameters' dtype.
// If that tensor is not the bucket's original memory, it is copied there. For a
// sparse bucket, the result is the indices and the rows. The hook receives a
// copy of the bucket, which it may change. Marking a parameter or finishing the
// step from inside a hook fails.
using BucketHook = std::function<Work(GradBucket& bucket)>;

// A hook that starts a collective called `name`, which replaces each byte of
// `flags` with its bitwise OR over all ranks.
using UsageHook =
    std::function<Work(const Tensor& flags, const std::string& name)>;

struct BucketOptions {
  // A bucket is closed before it would exceed this size. A larger parameter
  // gets a bucket of its own.
  int64_t bucket_bytes = int64_t{25} << 20;
  // The positions of the parameters that have sparse gradients, such as
  // embeddings. A sparse gradient covers only some rows. Each of these
  // parameters gets its own bucket.
  std::vector<size_t> sparse_parameters;
  // If true, Finish() treats unmarked parameters as unused. It also runs one
  // more small collective to find out which parameters any rank has used.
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
// the collectives match on all ranks that have the same parameters and options.
// Thread-safe.
class Bucketer {
 public:
  static absl::StatusOr<std::unique_ptr<Bucketer>> Create(
      const TensorList& parameters, BucketHook hook,
      const BucketOptions& options = {}, UsageHook usage_hook = nullptr);

  const std::vector<GradBucket>& buckets() const { return buckets_; }
  // Returns the gradient of the parameter at this position in the list. It is a
  // view of its bucket's memory, and is empty for a sparse parameter.
  const Tensor& gradient(size_t parameter) const {
    return gradients_.at(parameter);
  }

  // After Finish(), returns the reduced gradient of a sparse parameter. Returns
  // std::nullopt for a dense parameter.
  std::optional<SparseTensor> sparse_gradient(size_t parameter) const;
  // Returns whether the parameter got a gradient in the last step. With
  // find_unused_parameters, a gradient on any rank counts; otherwise only one
  // on this rank does. An optimizer should skip a parameter that got none.
  bool was_used(size_t parameter) const;

  // Replaces the hook for all buckets that are launched from now on.
  void SetHook(BucketHook hook);

  // Marks a parameter's gradient as ready. If this completes the next bucket in
  // order, it launches that bucket and the complete buckets that were waiting
  // for it. Fails if the parameter is unknown or was already marked in this
  // step.
  absl::Status MarkReady(size_t parameter, CallSite site = CallSite::Current());

  // Like MarkReady(), for a sparse parameter. `rows` has one row for each of
  // the int64 `indices`. The memory of both must stay valid until Finish().
  absl::Status MarkSparseReady(size_t parameter, Tensor indices, Tensor rows,
                               CallSite site = CallSite::Current());
  // Like MarkReady(), for a parameter that gets no gradient on this rank in
  // this step. Its gradient counts as zero.
  absl::Status MarkUnused(size_t parameter,
                          CallSite site = CallSite::Current());

  // Waits for all buckets, returns the first error, and begins the next step.
  // If a gradient is not ready, it returns an error that names the gradient,
  // and changes nothing.
  absl::Status Finish(CallSite site = CallSite::Current());

 private:
  Bucketer() = default;
  absl::Status AddBucket(const TensorList& parameters,
                         const std::vector<size_t>& members,
                         size_t bucket_count, bool sparse)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns the mutex, or null inside a hook, which already holds it.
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
  // These two are indexed by parameter.
  TensorList gradients_;
  std::vector<size_t> bucket_of_;
  // Null unless find_unused_parameters is set.
  UsageHook usage_hook_;

  // Held while a hook runs, which is what keeps the launches in order.
  mutable absl::Mutex mutex_;
  std::atomic<std::thread::id> hook_thread_;
  BucketHook hook_ ABSL_GUARDED_BY(mutex_);
  int64_t step_ ABSL_GUARDED_BY(mutex_) = -1;
  std::vector<bool> ready_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint8_t> used_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint8_t> was_used_ ABSL_GUARDED_BY(mutex_);
  // Keyed by the bucket's index.
  std::map<size_t, SparseTensor> sparse_gradients_ ABSL_GUARDED_BY(mutex_);
  // For each bucket, the number of gradients that are not ready.
  std::vector<size_t> missing_ ABSL_GUARDED_BY(mutex_);
  std::vector<Work> launched_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

#endif  // MUSTER_BUCKETER_H_
