#include "client/cpp/group.h"

#include <initializer_list>
#include <utility>

#include "client/cpp/membership.h"
#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"

namespace muster {
namespace {

const Operator* Builtin(absl::string_view name) {
  return Dispatcher::Global().Find(name).value();
}

template <typename Options>
Call MakeCall(const Operator* op, std::initializer_list<size_t> list_sizes,
              std::initializer_list<int64_t> scalars, const Options& options) {
  return {.op = op,
          .list_sizes = {list_sizes.begin(), list_sizes.end()},
          .scalars = scalars,
          .name = options.name,
          .timeout = options.timeout};
}

}  // namespace

absl::StatusOr<Group> Join(const std::string& name,
                           const JoinOptions& options) {
  MUSTER_ASSIGN_OR_RETURN(Attachment attachment,
                          Attachment::Make(name, options));
  // Works keep the membership alive, but only groups keep the rank in it.
  const std::shared_ptr<Membership> membership =
      Membership::Start(std::move(attachment));
  return Group(
      {membership.get(), [membership](Membership*) { membership->Leave(); }});
}

const std::string& Group::job() const { return membership_->attachment().job; }

const std::string& Group::name() const {
  return membership_->attachment().group;
}

int Group::rank() const { return membership_->attachment().joined.rank(); }

int Group::size() const { return membership_->attachment().joined.size(); }

int64_t Group::generation() const {
  return membership_->attachment().joined.generation();
}

GroupOptions Group::options() const {
  return {membership_->attachment().joined.backend(), membership_->timeout()};
}

absl::Status Group::SetTimeout(absl::Duration timeout) const {
  return membership_->SetTimeout(timeout);
}

void Group::Abort(const std::string& reason) const {
  membership_->Abort(reason);
}

void Group::Leave() const { membership_->Leave(); }

Work Group::AllReduce(Tensors tensors, const AllReduceOptions& options,
                      CallSite site) const {
  static const Operator* const op = Builtin("allreduce");
  Call call = MakeCall(op, {tensors.size()},
                       {static_cast<int64_t>(options.reduce_op)}, options);
  return membership_->Submit(std::move(call), std::move(tensors), site);
}

Work Group::Reduce(Tensors tensors, const ReduceOptions& options,
                   CallSite site) const {
  static const Operator* const op = Builtin("reduce");
  Call call = MakeCall(op, {tensors.size()},
                       {static_cast<int64_t>(options.reduce_op),
                        options.root_rank, options.root_tensor},
                       options);
  return membership_->Submit(std::move(call), std::move(tensors), site);
}

Work Group::Broadcast(Tensors tensors, const BroadcastOptions& options,
                      CallSite site) const {
  static const Operator* const op = Builtin("broadcast");
  Call call = MakeCall(op, {tensors.size()},
                       {options.root_rank, options.root_tensor}, options);
  return membership_->Submit(std::move(call), std::move(tensors), site);
}

Work Group::AllGather(Tensors outputs, Tensor input, const CallOptions& options,
                      CallSite site) const {
  static const Operator* const op = Builtin("allgather");
  if (outputs.size() == 1 && size() > 1 &&
      outputs[0].count() == size() * input.count()) {
    const Tensor whole = std::move(outputs[0]);
    outputs.clear();
    for (int rank = 0; rank < size(); ++rank)
      outputs.push_back(whole.View(rank * input.count(), input.shape()));
  }
  Call call = MakeCall(op, {1, outputs.size()}, {}, options);
  outputs.insert(outputs.begin(), std::move(input));
  return membership_->Submit(std::move(call), std::move(outputs), site);
}

Work Group::Barrier(const CallOptions& options, CallSite site) const {
  static const Operator* const op = Builtin("barrier");
  return membership_->Submit(MakeCall(op, {}, {}, options), {}, site);
}

BucketHook AverageHook(Group group) {
  return [group = std::move(group)](GradBucket& bucket) {
    return group.AllReduce(
        bucket.buffer(), {.reduce_op = ReduceOp::kAvg, .name = bucket.name()});
  };
}

absl::StatusOr<std::unique_ptr<Bucketer>> MakeBucketer(
    const Group& group, const TensorList& parameters,
    const BucketOptions& options) {
  return Bucketer::Create(parameters, AverageHook(group), options);
}

}  // namespace muster
