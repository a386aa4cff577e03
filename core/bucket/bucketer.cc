#include "muster/bucketer.h"

#include <algorithm>
#include <map>

#include "core/base/status.h"
#include "core/tensor/shared_buffer.h"
#include "muster/internal/guarded.h"

namespace muster {
namespace {

// Assigns parameters to buckets, and returns the parameters of each bucket. The
// buckets are in the order in which a backward pass would complete them.
std::vector<std::vector<size_t>> Assign(const TensorList& parameters,
                                        const std::vector<bool>& sparse,
                                        int64_t bucket_bytes) {
  struct Open {
    size_t bucket;
    int64_t bytes;
  };
  std::vector<std::vector<size_t>> buckets;
  std::map<DType, Open> open;
  for (size_t i = parameters.size(); i-- > 0;) {
    if (sparse[i]) {
      buckets.push_back({i});
      continue;
    }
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

// Returns an empty sparse gradient for `parameter`.
SparseTensor NoRows(const Tensor& parameter) {
  Shape shape = parameter.shape();
  shape[0] = 0;
  return {Tensor(nullptr, DType::kInt64, {0}),
          Tensor(nullptr, parameter.dtype(), shape), parameter.shape()};
}

absl::Status CheckRows(const SparseTensor& gradient, const Tensor& parameter) {
  MUSTER_RETURN_IF_ERROR(gradient.indices.Check());
  MUSTER_RETURN_IF_ERROR(gradient.values.Check());
  Shape shape = parameter.shape();
  shape[0] = gradient.indices.count();
  if (gradient.indices.dtype() == DType::kInt64 &&
      gradient.values.dtype() == parameter.dtype() &&
      gradient.values.shape() == shape)
    return absl::OkStatus();
  return Invalid(
      "a sparse gradient of ",
      DescribeTensor(parameter.dtype(), parameter.shape()),
      " needs int64 indices and a row for each index, but has ",
      DescribeTensor(gradient.indices.dtype(), gradient.indices.shape()),
      " and ",
      DescribeTensor(gradient.values.dtype(), gradient.values.shape()));
}

// Runs a hook with `site` as the call site of its collectives. In an error, the
// line of the Bucketer's caller is more useful than a line in the hook.
template <typename Start>
Work StartAt(CallSite site, Start start) {
  CallContext context = CallContext::Current().At(site);
  context.pinned = true;
  const ScopedCallContext scope(std::move(context));
  const absl::StatusOr<Work> work = Guarded(
      "the bucket hook", [&]() -> absl::StatusOr<Work> { return start(); });
  return work.ok() ? *work : Work::Refused("hook", work.status());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Bucketer>> Bucketer::Create(
    const TensorList& parameters, BucketHook hook, const BucketOptions& options,
    UsageHook usage_hook) {
  if (options.bucket_bytes <= 0)
    return Invalid("bucket_bytes is ", options.bucket_bytes,
                   "; it must be positive");
  if (options.find_unused_parameters && usage_hook == nullptr)
    return Invalid("find_unused_parameters needs a usage hook");
  for (const Tensor& parameter : parameters)
    MUSTER_RETURN_IF_ERROR(parameter.Check());
  std::vector<bool> sparse(parameters.size());
  for (const size_t i : options.sparse_parameters) {
    if (i >= parameters.size() || parameters[i].shape().empty())
      return Invalid("sparse_parameters has ", i,
                     ", which is not the index of a parameter with at least "
                     "one dimension");
    sparse[i] = true;
  }

  std::unique_ptr<Bucketer> bucketer(new Bucketer);
  if (options.find_unused_parameters)
    bucketer->usage_hook_ = std::move(usage_hook);
  bucketer->gradients_.resize(parameters.size());
  bucketer->bucket_of_.resize(parameters.size());
  const std::vector<std::vector<size_t>> assignment =
      Assign(parameters, sparse, options.bucket_bytes);
  absl::MutexLock lock(&bucketer->mutex_);
  for (const std::vector<size_t>& members : assignment)
    MUSTER_RETURN_IF_ERROR(bucketer->AddBucket(
        parameters, members, assignment.size(), sparse[members[0]]));
  bucketer->hook_ = std::move(hook);
  bucketer->used_.assign(parameters.size(), 0);
  bucketer->was_used_ = bucketer->used_;
  bucketer->BeginStep();
  return bucketer;
}

absl::Status Bucketer::AddBucket(const TensorList& parameters,
                                 const std::vector<size_t>& members,
                                 size_t bucket_count, bool sparse) {
  const size_t index = buckets_.size();
  TensorList own;
  int64_t count = 0;
  for (const size_t parameter : members) {
    count += own.emplace_back(parameters[parameter]).count();
    bucket_of_[parameter] = index;
  }
  if (sparse) {
    const SparseTensor& none = sparse_gradients_[index] = NoRows(own[0]);
    buckets_.emplace_back(index, bucket_count, none.values, std::move(own),
                          none.indices);
    return absl::OkStatus();
  }
  MUSTER_ASSIGN_OR_RETURN(Tensor buffer,
                          AllocateShared(own[0].dtype(), {count}));
  const TensorList gradients =
      buckets_
          .emplace_back(index, bucket_count, std::move(buffer), std::move(own))
          .gradients();
  for (size_t i = 0; i < members.size(); ++i)
    gradients_[members[i]] = gradients[i];
  return absl::OkStatus();
}

absl::Mutex* Bucketer::LockToTake() const {
  return hook_thread_ == std::this_thread::get_id() ? nullptr : &mutex_;
}

absl::Status Bucketer::CheckNotInHook() const {
  return LockToTake() != nullptr
             ? absl::OkStatus()
             : absl::FailedPreconditionError(
                   "a bucket's hook cannot mark a parameter or finish the "
                   "step; do that after the hook has returned");
}

void Bucketer::SetHook(BucketHook hook) {
  const absl::MutexLockMaybe lock(LockToTake());
  mutex_.AssertHeld();
  hook_ = std::move(hook);
}

std::optional<SparseTensor> Bucketer::sparse_gradient(size_t parameter) const {
  const absl::MutexLockMaybe lock(LockToTake());
  mutex_.AssertHeld();
  const auto entry = sparse_gradients_.find(bucket_of_.at(parameter));
  return entry == sparse_gradients_.end() ? std::nullopt
                                          : std::optional(entry->second);
}

bool Bucketer::was_used(size_t parameter) const {
  const absl::MutexLockMaybe lock(LockToTake());
  mutex_.AssertHeld();
  return was_used_.at(parameter) != 0;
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

absl::Status Bucketer::CheckUnmarked(size_t parameter) const {
  if (parameter >= ready_.size())
    return Invalid("parameter ", parameter,
                   " is out of range; the number of parameters is ",
                   ready_.size());
  if (!ready_[parameter]) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "parameter ", parameter, " is marked ready twice in step ", step_,
      "; call Finish() to end a step before marking it again"));
}

absl::Status Bucketer::MarkReady(size_t parameter, CallSite site) {
  MUSTER_RETURN_IF_ERROR(CheckNotInHook());
  absl::MutexLock lock(&mutex_);
  MUSTER_RETURN_IF_ERROR(CheckUnmarked(parameter));
  if (sparse_gradients_.contains(bucket_of_[parameter]))
    return Invalid("parameter ", parameter,
                   " is sparse, and needs MarkSparseReady()");
  Mark(parameter, /*used=*/true, site);
  return absl::OkStatus();
}

absl::Status Bucketer::MarkSparseReady(size_t parameter, Tensor indices,
                                       Tensor rows, CallSite site) {
  MUSTER_RETURN_IF_ERROR(CheckNotInHook());
  absl::MutexLock lock(&mutex_);
  MUSTER_RETURN_IF_ERROR(CheckUnmarked(parameter));
  const auto entry = sparse_gradients_.find(bucket_of_[parameter]);
  if (entry == sparse_gradients_.end())
    return Invalid("parameter ", parameter, " is not one of sparse_parameters");
  SparseTensor gradient = {std::move(indices), std::move(rows),
                           entry->second.shape};
  MUSTER_RETURN_IF_ERROR(
      CheckRows(gradient, buckets_[entry->first].parameters()[0]));
  entry->second = std::move(gradient);
  Mark(parameter, /*used=*/true, site);
  return absl::OkStatus();
}

absl::Status Bucketer::MarkUnused(size_t parameter, CallSite site) {
  MUSTER_RETURN_IF_ERROR(CheckNotInHook());
  absl::MutexLock lock(&mutex_);
  MUSTER_RETURN_IF_ERROR(CheckUnmarked(parameter));
  Mark(parameter, /*used=*/false, site);
  return absl::OkStatus();
}

void Bucketer::Mark(size_t parameter, bool used, CallSite site) {
  const size_t index = bucket_of_[parameter];
  if (!used) {
    std::fill_n(gradients_[parameter].data(), gradients_[parameter].bytes(),
                std::byte{0});
    if (sparse_gradients_.contains(index))
      sparse_gradients_[index] = NoRows(buckets_[index].parameters()[0]);
  }
  ready_[parameter] = true;
  used_[parameter] = used ? 1 : 0;
  --missing_[index];
  while (launched_.size() < buckets_.size() && missing_[launched_.size()] == 0)
    launched_.push_back(Launch(launched_.size(), site));
}

Work Bucketer::Launch(size_t index, CallSite site) {
  GradBucket bucket = buckets_[index];
  if (const auto sparse = sparse_gradients_.find(index);
      sparse != sparse_gradients_.end()) {
    bucket = GradBucket(index, buckets_.size(), sparse->second.values,
                        bucket.parameters(), sparse->second.indices);
    bucket.set_step(step_);
  }
  hook_thread_ = std::this_thread::get_id();
  // The hook is copied, because it may call SetHook() while it runs.
  Work work = StartAt(site, [&bucket, hook = hook_] { return hook(bucket); });
  hook_thread_ = std::thread::id();
  return work;
}

absl::Status Bucketer::Collect(size_t index) {
  MUSTER_ASSIGN_OR_RETURN(const TensorList result, launched_[index].Result());
  const GradBucket& bucket = buckets_[index];
  if (const auto sparse = sparse_gradients_.find(index);
      sparse != sparse_gradients_.end()) {
    if (result.size() != 2)
      return Invalid("the hook's result for ", bucket.name(),
                     " must be two tensors: the indices and the rows");
    sparse->second = {result[0], result[1], bucket.sizes()[0]};
    return CheckRows(sparse->second, bucket.parameters()[0]);
  }
  const Tensor& buffer = bucket.buffer();
  if (result.empty() || result[0].dtype() != buffer.dtype() ||
      result[0].count() != buffer.count())
    return Invalid("the hook's result for ", bucket.name(), " is not a ",
                   DescribeTensor(buffer.dtype(), buffer.shape()));
  if (result[0].data() != buffer.data())
    result[0].Pack(0, buffer.count(), buffer.data());
  return absl::OkStatus();
}

absl::Status Bucketer::Finish(CallSite site) {
  MUSTER_RETURN_IF_ERROR(CheckNotInHook());
  absl::MutexLock lock(&mutex_);
  for (size_t parameter = 0; parameter < ready_.size(); ++parameter) {
    if (ready_[parameter]) continue;
    if (usage_hook_ == nullptr) {
      return absl::FailedPreconditionError(absl::StrCat(
          "parameter ", parameter, " is not marked ready in step ", step_,
          "; if it got no gradient, call MarkUnused() or set "
          "find_unused_parameters"));
    }
    Mark(parameter, /*used=*/false, site);
  }
  absl::Status status;
  for (size_t index = 0; index < launched_.size(); ++index)
    status.Update(Collect(index));
  was_used_ = used_;
  // The usage hook must run after all buckets have finished. A bucket's hook
  // may submit more collectives from its callbacks, and all ranks must submit
  // collectives in the same order.
  if (usage_hook_ != nullptr && status.ok()) {
    const Tensor flags = Tensor::Of(was_used_);
    const std::string name = absl::StrCat("step ", step_, ", used parameters");
    status = StartAt(site, [&] { return usage_hook_(flags, name); }).Wait();
  }
  BeginStep();
  return status;
}

}  // namespace muster
