#include "client/cpp/membership.h"

#include <algorithm>

#include "client/cpp/binding.h"
#include "core/base/clock.h"
#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/channel/channel.h"
#include "core/work/fault.h"

namespace muster {

class Membership::OwnWork final : public PendingWork {
 public:
  OwnWork(Identity identity, std::shared_ptr<Membership> membership, Call call,
          TensorList tensors)
      : PendingWork(std::move(identity), std::move(call), std::move(tensors)),
        membership_(std::move(membership)) {}

  void Await(absl::Time deadline) override {
    if (const absl::Status status = membership_->fork_guard_.Check();
        !status.ok())
      return Finish(status, absl::ZeroDuration());
    membership_->Await(*this, deadline);
  }
  void Abort() override {
    membership_->Abort(
        absl::StrCat(identity().op_type, " #", identity().sequence_number));
  }

 private:
  const std::shared_ptr<Membership> membership_;
};

Work Membership::Refuse(absl::string_view op_type,
                        const absl::Status& error) const {
  return Work::Refused(
      op_type,
      {error.code(),
       absl::StrCat(op_type, " in group ", Quoted(enrolment_.request.group()),
                    " was not submitted: ", error.message())});
}

Work Membership::Submit(Call call, TensorList tensors, CallSite site) {
  const absl::string_view op_type = call.op->name;
  CallContext context = CallContext::Current().At(site);
  absl::Status status = fork_guard_.Check();
  if (status.ok())
    status = BindTensors(call, tensors, seat().rank(), seat().size());
  if (status.ok()) status = context.Check();
  if (!status.ok()) return Refuse(op_type, status);

  absl::MutexLock lock(&mutex_);
  if (backlog_.size() >= kMaxWorksInFlight)
    return Refuse(op_type,
                  absl::ResourceExhaustedError(absl::StrCat(
                      kMaxWorksInFlight, " works are in flight already")));
  WorkState::Identity identity = {
      op_type, backlog_.NextSequenceNumber(call.is_transfer()),
      call.source_rank(), std::move(context)};
  auto work = std::make_shared<OwnWork>(std::move(identity), shared_from_this(),
                                        std::move(call), std::move(tensors));
  if (end_.has_value()) {
    Fail(*work, *end_);
  } else {
    backlog_.Add(work);
    Pump();
  }
  return Work(std::move(work));
}

absl::Status Membership::SetTimeout(absl::Duration timeout) {
  MUSTER_RETURN_IF_ERROR(fork_guard_.Check());
  MUSTER_RETURN_IF_ERROR(CheckTimeout(timeout));
  SendTimeout(timeout);
  return absl::OkStatus();
}

void Membership::Abort(absl::string_view reason) {
  if (!fork_guard_.in_child()) SendAbort(Printable(reason));
}

void Membership::Leave() {
  if (!fork_guard_.in_child()) SendLeaveAndWait(/*keep_place=*/false);
}

absl::StatusOr<Enrolment> Membership::Withdraw(const ReformOptions& options) {
  MUSTER_RETURN_IF_ERROR(fork_guard_.Check());

  MUSTER_ASSIGN_OR_RETURN(Enrolment next, enrolment_.Next(options, timeout()));
  if (voter_.in_doubt()) next.request.mutable_lineage()->set_lacks_state(true);
  SendLeaveAndWait(/*keep_place=*/true);
  return next;
}

absl::StatusOr<Decision> Membership::Commit(int64_t step, bool success) {
  MUSTER_RETURN_IF_ERROR(fork_guard_.Check());
  return voter_.Commit(step, success && !any_failed_, timeout());
}

absl::StatusOr<int> Membership::CountNewcomers() {
  MUSTER_RETURN_IF_ERROR(fork_guard_.Check());
  return voter_.CountNewcomers();
}

absl::Duration Membership::worker_patience() const {
  return std::max(kWorkerGrace, FromProto(seat().worker_lease()));
}

absl::StatusOr<int> Membership::CountSubgroup(const std::vector<int>& ranks) {
  MUSTER_RETURN_IF_ERROR(fork_guard_.Check());
  absl::MutexLock lock(&mutex_);
  return ++subgroups_[ranks];
}

void Membership::Fail(PendingWork& work, const v1::Fault& fault) {
  any_failed_ = true;
  work.buffers.clear();
  work.Finish(
      WorkError(work.identity().op_type, work.identity().sequence_number,
                enrolment_.request.group(), seat().generation(), fault),
      Now() - work.start);
}

v1::Fault Membership::BlameWorker(v1::Fault::Kind kind,
                                  absl::string_view what) const {
  return MakeFault(kind,
                   {seat().top_ranks_on_worker().begin(),
                    seat().top_ranks_on_worker().end()},
                   absl::StrCat("this rank's worker, ", Quoted(seat().worker()),
                                ", ", what));
}

}  // namespace muster
