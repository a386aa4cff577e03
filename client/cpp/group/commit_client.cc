#include "client/cpp/group/commit_client.h"

#include <algorithm>

#include "client/cpp/common/coordinator_client.h"
#include "core/base/clock.h"
#include "core/base/process.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/work/fault.h"
#include "muster/v1/rendezvous.grpc.pb.h"

namespace muster {

using Stub = v1::Rendezvous::Stub;

absl::StatusOr<std::shared_ptr<CoordinatorClient>> CommitClient::Connect() {
  absl::MutexLock lock(&mutex_);
  if (client_ != nullptr) return client_;
  // The rank may reach the coordinator at a different address than the worker
  // does, so both addresses are tried.
  const std::string own = GetEnv("MUSTER_COORDINATOR");
  const std::string& workers = join_state_.seat.coordinator();
  MUSTER_ASSIGN_OR_RETURN(
      client_, CoordinatorClient::Create(own.empty() || own == workers
                                             ? workers
                                             : absl::StrCat(workers, ",", own),
                                         join_state_.token, join_state_.tls));
  return client_;
}

v1::CommitRequest CommitClient::MakeRequest(const Vote& vote) const {
  v1::CommitRequest request;
  request.set_job(join_state_.request.job());
  request.set_group(join_state_.request.group());
  request.set_generation_id(join_state_.seat.generation_id());
  request.set_rank(join_state_.seat.rank());
  request.set_step(vote.step);
  request.set_success(vote.success);
  request.mutable_submitted()->insert(vote.submitted.begin(),
                                      vote.submitted.end());
  absl::MutexLock lock(&mutex_);
  request.set_attempt(vote.step == refused_step_ ? refusals_ : 0);
  return request;
}

void CommitClient::ReportPending(const Vote& vote) {
  v1::CommitRequest request = MakeRequest(vote);
  request.set_pending(true);
  if (const auto client = Connect(); client.ok())
    (*client)->Call(&Stub::Commit, request, absl::Seconds(1)).IgnoreError();
}

absl::StatusOr<Decision> CommitClient::Commit(const Vote& vote,
                                              absl::Duration group_timeout) {
  MUSTER_ASSIGN_OR_RETURN(const auto client, Connect());
  const v1::CommitRequest request = MakeRequest(vote);
  const int64_t step = vote.step;
  mutex_.Lock();
  const bool was_in_doubt = std::exchange(in_doubt_, in_doubt_ || vote.success);
  mutex_.Unlock();

  const absl::StatusOr<v1::CommitResponse> answer = client->Call(
      &Stub::Commit, request,
      std::min(group_timeout + join_state_.join_timeout, kMaxTimeout));
  const std::string subject = absl::StrCat(
      "commit of step ", step, " in group ", Quoted(request.group()),
      " (generation ", join_state_.seat.generation(), ")");
  absl::MutexLock lock(&mutex_);
  if (!answer.ok()) {
    const absl::Status& error = answer.status();
    if (absl::IsInvalidArgument(error) || absl::IsFailedPrecondition(error))
      in_doubt_ = was_in_doubt;
    return absl::Status(
        error.code(),
        absl::StrCat(subject, " got no decision: ", error.message()));
  }
  in_doubt_ = false;
  Decision decision = {answer->committed(), answer->should_grow()};
  if (decision.committed) return decision;
  refused_step_ = step;
  refusals_ = request.attempt() + 1;
  decision.why_not = FaultError(subject, answer->fault());
  return decision;
}

absl::StatusOr<int> CommitClient::CountNewcomers() {
  MUSTER_ASSIGN_OR_RETURN(const auto client, Connect());
  v1::PollGroupRequest request;
  request.set_job(join_state_.request.job());
  request.set_group(join_state_.request.group());
  MUSTER_ASSIGN_OR_RETURN(
      const v1::PollGroupResponse news,
      client->Call(&Stub::PollGroup, request, join_state_.join_timeout));
  return news.newcomers();
}

bool CommitClient::in_doubt() const {
  absl::MutexLock lock(&mutex_);
  return in_doubt_;
}

}  // namespace muster
