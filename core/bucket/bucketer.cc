#include "core/bucket/bucketer.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/base/status.h"
#include "core/tensor/shared_buffer.h"
#include "core/work/guarded.h"

namespace muster {
namespace {

// The parameters of each bucket. The buckets come in the order in which a
// backward pass would complete them.
std::vector<std::vector<size_t>> Assign(const TensorList& parameters,
                                        int64_t bucket_bytes) {
  struct Open {
    size_t bucket;
    int64_t bytes;
  };
  std::vector<std::vector<size_t>> buckets;
  std::map<DType, Open> open;
  for (size_t i = parameters.size(); i-- > 0;) {
    const auto [entry, is_new] = open.try_emplace(parameters[i].dtype());
    Open& current = entry->second;
    if (is_new || current.bytes + parameters[i].bytes() > bucket_bytes) {
      current = {buckets.size(), 0};
      buckets.emplace_back();
    }
    buckets[current.bucket].push_back(i);
    current.bytes += parameters[i].bytes();
  }
  std::sort(buckets.begin(), buckets.end(),
            [](const auto& a, const auto& b) { return a.back() > b.back(); });
  return buckets;
}

absl::Status Collect(const Work& work, const GradBucket& bucket) {
  MUSTER_ASSIGN_OR_RETURN(const TensorList result, work.Result());
  const Tensor& buffer = bucket.buffer();
  if (result.empty() || result[0].dtype() != buffer.dtype() ||
      result[0].count() != buffer.count()) {
    return Invalid("the hook's result for ", bucket.name(), " is not a ",
                   DescribeTensor(buffer.dtype(), buffer.shape()));
  }
  if (result[0].data() != buffer.data())
    result[0].Pack(0, buffer.count(), buffer.data());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Bucketer>> Bucketer::Create(
    const TensorList& parameters, BucketHook hook,
    const BucketOptions& options) {
  if (options.bucket_bytes <= 0)
    return Invalid("bucket_bytes is ", options.bucket_bytes,
                   "; it must be positive");
  for (const Tensor& parameter : parameters)
    MUSTER_RETURN_IF_ERROR(parameter.Check());
  std::unique_ptr<Bucketer> bucketer(new Bucketer);
  bucketer->gradients_.resize(parameters.size());
  bucketer->bucket_of_.resize(parameters.size());
  const std::vector<std::vector<size_t>> assignment =
      Assign(parameters, options.bucket_bytes);
  for (size_t index = 0; index < assignment.size(); ++index) {
    TensorList members;
    int64_t count = 0;
    for (const size_t parameter : assignment[index])
      count += members.emplace_back(parameters[parameter]).count();
    MUSTER_ASSIGN_OR_RETURN(Tensor buffer,
                            AllocateShared(members[0].dtype(), {count}));
    const TensorList gradients =
        bucketer->buckets_
            .emplace_back(index, assignment.size(), std::move(buffer),
                          std::move(members))
            .gradients();
    for (size_t i = 0; i < gradients.size(); ++i) {
      bucketer->gradients_[assignment[index][i]] = gradients[i];
      bucketer->bucket_of_[assignment[index][i]] = index;
    }
  }
  absl::MutexLock lock(&bucketer->mutex_);
  bucketer->hook_ = std::move(hook);
  bucketer->BeginStep();
  return bucketer;
}

void Bucketer::SetHook(BucketHook hook) {
  absl::MutexLock lock(&mutex_);
  hook_ = std::move(hook);
}

void Bucketer::BeginStep() {
  ++step_;
  ready_.assign(gradients_.size(), false);
  missing_.clear();
  for (GradBucket& bucket : buckets_) {
    bucket.set_step(step_);
    missing_.push_back(bucket.parameters().size());
  }
  launched_.clear();
}

absl::Status Bucketer::MarkReady(size_t parameter, CallSite site) {
  absl::MutexLock lock(&mutex_);
  if (parameter >= ready_.size())
    return Invalid("parameter ", parameter, " is not one of the ",
                   ready_.size());
  if (ready_[parameter]) {
    return absl::FailedPreconditionError(
        absl::StrCat("parameter ", parameter, " is marked ready twice in step ",
                     step_, "; Finish() ends a step"));
  }
  ready_[parameter] = true;
  --missing_[bucket_of_[parameter]];
  while (launched_.size() < buckets_.size() && missing_[launched_.size()] == 0)
    launched_.push_back(Launch(launched_.size(), site));
  return absl::OkStatus();
}

Work Bucketer::Launch(size_t bucket, CallSite site) {
  // The caller's line says more in an error than the hook's would.
  CallContext context = CallContext::Current().At(site);
  context.pinned = true;
  const ScopedCallContext scope(std::move(context));
  GradBucket copy = buckets_[bucket];
  const absl::StatusOr<Work> work =
      Guarded("the bucket hook", [&]() -> absl::StatusOr<Work> {
        mutex_.AssertHeld();
        return hook_(copy);
      });
  return work.ok() ? *work : Work::Refused("hook", work.status());
}

absl::Status Bucketer::Finish() {
  absl::MutexLock lock(&mutex_);
  if (const auto missing = std::find(ready_.begin(), ready_.end(), false);
      missing != ready_.end()) {
    return absl::FailedPreconditionError(
        absl::StrCat("parameter ", missing - ready_.begin(),
                     " is not marked ready in step ", step_));
  }
  absl::Status status;
  for (size_t i = 0; i < launched_.size(); ++i)
    status.Update(Collect(launched_[i], buckets_[i]));
  BeginStep();
  return status;
}

}  // namespace muster
