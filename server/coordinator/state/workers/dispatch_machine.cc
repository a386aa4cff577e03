#include "server/coordinator/state/workers/dispatch_machine.h"

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/message/call_message.h"
#include "core/protocol/requests.h"
#include "core/work/fault.h"
#include "server/coordinator/state/workers/catalog.h"

namespace muster {
namespace {

constexpr size_t kMaxCalls = 64;
constexpr int64_t kMaxCallsOfJob = 16;
constexpr int kMaxRepeat = 10000;
constexpr absl::Duration kDefaultCallTimeout = absl::Seconds(30);
// The limit on the total size of a Call's remote calls, and also of its
// outputs.
constexpr int64_t kMaxCallBytes = int64_t{48} << 20;
// How long a worker may take to answer after the timeout has expired or another
// worker has failed. Its status query to its peers takes up to a second.
constexpr absl::Duration kAnswerGrace = absl::Milliseconds(1500);

const v1::BoxedCall& CallOfRank(const v1::CallRequest& request, int rank) {
  return request.calls(request.calls_size() == 1 ? 0 : rank);
}

absl::Status CheckCalls(const v1::CallRequest& request, int size) {
  if (request.repeat() < 0 || request.repeat() > kMaxRepeat)
    return Invalid("repeat is ", request.repeat(), "; it must be from 0 to ",
                   kMaxRepeat);
  if (request.calls_size() != 1 && request.calls_size() != size)
    return Invalid("calls has ", request.calls_size(),
                   " calls, but must have 1, or one for each of the ", size,
                   " workers");
  if (const auto bytes = static_cast<int64_t>(request.ByteSizeLong()) *
                         (size / request.calls_size());
      bytes > kMaxCallBytes)
    return absl::ResourceExhaustedError(
        absl::StrCat("the workers' calls come to ", FormatBytes(bytes),
                     "; the limit is ", FormatBytes(kMaxCallBytes)));
  // If all ranks share one call, it is checked here only for the first rank.
  // The other ranks' workers check it for them.
  for (int rank = 0; rank < request.calls_size(); ++rank) {
    if (const absl::Status status =
            ReadCall(request.calls(rank), rank, size).status();
        !status.ok())
      return {status.code(),
              absl::StrCat("the call of rank ", rank, ": ", status.message())};
  }
  return absl::OkStatus();
}

// Sets the response's fault. If some workers did not answer, they are at fault,
// because the others can only have been waiting for them.
void AddFault(v1::CallResponse& response) {
  std::vector<int> silent;
  for (const v1::CallResult& result : response.results()) {
    if (result.silent()) silent.push_back(result.rank());
  }
  if (!silent.empty()) {
    *response.mutable_fault() =
        MakeFault(v1::Fault::KIND_DEAD, silent,
                  "a worker is dead, frozen or out of touch");
    for (const int rank : silent)
      AddEvidence(*response.mutable_fault(), {rank},
                  "worker " + Quoted(response.results(rank).worker()));
    return;
  }
  for (const v1::CallResult& result : response.results()) {
    if (!result.work().has_error()) continue;
    const v1::Refusal& error = result.work().error();
    *response.mutable_fault() =
        error.has_fault() ? error.fault()
                          : MakeFault(v1::Fault::KIND_BROKEN, {result.rank()},
                                      error.message());
    if (!error.has_fault()) return;
  }
}

}  // namespace

absl::StatusOr<v1::ListOperatorsResponse> DispatchMachine::ListOperators(
    const v1::ListOperatorsRequest& /*request*/, Step& /*step*/) {
  return DescribeOperators();
}

absl::StatusOr<v1::ExplainResponse> DispatchMachine::Explain(
    const v1::ExplainRequest& request, Step& /*step*/) {
  return ExplainCall(request);
}

absl::StatusOr<std::vector<v1::Peer>> DispatchMachine::ChooseWorkers(
    const v1::CallRequest& request) const {
  std::map<std::string, v1::Peer> by_name;
  for (const auto& [incarnation, lease] : rendezvous_.leases().all())
    by_name[lease.peer.name()] = lease.peer;
  std::vector<v1::Peer> chosen;
  if (request.workers().empty()) {
    for (const auto& [name, peer] : by_name) chosen.push_back(peer);
  }
  for (std::set<std::string> seen;
       const std::string& name : request.workers()) {
    if (!by_name.contains(name))
      return absl::NotFoundError(
          absl::StrCat("no worker is called ", Quoted(name)));
    if (!seen.insert(name).second)
      return Invalid("workers has ", Quoted(name), " twice");
    chosen.push_back(by_name.at(name));
  }
  if (chosen.empty()) return absl::NotFoundError("the cluster has no workers");
  return chosen;
}

void DispatchMachine::Call(const v1::CallRequest& request,
                           Caller<v1::CallResponse> caller, Step& step) {
  if (const absl::Status status = Start(request, caller, step); !status.ok())
    step.Reply(std::move(caller), status);
}

absl::Status DispatchMachine::Start(const v1::CallRequest& request,
                                    const Caller<v1::CallResponse>& caller,
                                    Step& step) {
  MUSTER_RETURN_IF_ERROR(CheckName("job", request.job()));
  const absl::Duration timeout = request.has_timeout()
                                     ? FromProto(request.timeout())
                                     : kDefaultCallTimeout;
  MUSTER_RETURN_IF_ERROR(CheckTimeout(timeout));
  MUSTER_ASSIGN_OR_RETURN(const std::vector<v1::Peer> workers,
                          ChooseWorkers(request));
  const int size = static_cast<int>(workers.size());
  MUSTER_RETURN_IF_ERROR(CheckCalls(request, size));
  if (calls_.size() >= kMaxCalls)
    return absl::ResourceExhaustedError(
        absl::StrCat(kMaxCalls, " calls are running already"));

  if (std::count_if(calls_.begin(), calls_.end(), [&](const auto& entry) {
        return entry.second.job == request.job();
      }) >= kMaxCallsOfJob)
    return absl::ResourceExhaustedError(
        absl::StrCat(kMaxCallsOfJob, " calls of the job are running already"));

  const std::string group = "call-" + new_id_().substr(0, 12);

  Running& call = calls_[group] = {
      request.job(), caller, {}, {}, size, step.now + timeout + kAnswerGrace};
  for (int rank = 0; rank < size; ++rank) {
    call.incarnations.push_back(workers[rank].incarnation());
    v1::CallResult& result = *call.response.add_results();
    result.set_worker(workers[rank].name());
    result.set_rank(rank);
    result.set_silent(true);

    const auto message = std::make_shared<v1::AttachResponse>();
    v1::RemoteCall& remote_call = *message->mutable_remote_call();
    remote_call.mutable_join()->set_job(request.job());
    remote_call.mutable_join()->set_group(group);
    remote_call.mutable_join()->set_rank(rank);
    remote_call.mutable_join()->set_size(size);
    *remote_call.mutable_join()->mutable_timeout() = ToProto(timeout);
    *remote_call.mutable_call() = CallOfRank(request, rank);
    remote_call.set_repeat(std::max(request.repeat(), 1));
    remote_call.set_inline_bytes(
        std::min(kMaxInlineBytes, kMaxCallBytes / size));
    rendezvous_.leases().Send(workers[rank].incarnation(), message, step);
  }
  return absl::OkStatus();
}

void DispatchMachine::Receive(const std::string& incarnation,
                              const v1::RemoteCallResult& answer, Step& step) {
  const auto entry = calls_.find(answer.group());
  if (entry == calls_.end()) return;
  Running& call = entry->second;
  const int rank = answer.result().rank();
  if (rank < 0 || rank >= std::ssize(call.incarnations) ||
      call.incarnations[rank] != incarnation ||
      !call.response.results(rank).silent())
    return;
  v1::CallResult& result = *call.response.mutable_results(rank);
  result.MergeFrom(answer.result());
  result.set_silent(false);
  if (result.work().has_error())
    call.deadline = std::min(call.deadline, step.now + kAnswerGrace);
  if (--call.unanswered == 0) Finish(entry, absl::OkStatus(), step);
}

void DispatchMachine::Tick(Step& step) {
  for (auto next = calls_.begin(); next != calls_.end();) {
    const auto entry = next++;
    Running& call = entry->second;
    std::vector<int> gone;
    for (int rank = 0; rank < std::ssize(call.incarnations); ++rank) {
      if (call.response.results(rank).silent() &&
          !rendezvous_.leases().IsConnected(call.incarnations[rank]))
        gone.push_back(rank);
    }
    if (std::ssize(gone) == call.unanswered) call.deadline = step.now;
    // Abort on every tick, because the other workers' claims may arrive later.
    if (!gone.empty())
      rendezvous_.Abort(
          call.job, entry->first,
          MakeFault(v1::Fault::KIND_DEAD, gone, "a worker is out of touch"),
          step);

    if (step.now >= call.deadline) Finish(entry, absl::OkStatus(), step);
  }
}

void DispatchMachine::Finish(Calls::iterator call, const absl::Status& error,
                             Step& step) {
  auto node = calls_.extract(call);
  v1::DeleteGroupRequest group;
  group.set_job(node.mapped().job);
  group.set_group(node.key());
  rendezvous_.DeleteGroup(group, step).IgnoreError();
  if (!error.ok()) return step.Reply(node.mapped().caller, error);
  AddFault(node.mapped().response);
  step.Reply(node.mapped().caller, std::move(node.mapped().response));
}

void DispatchMachine::Fail(uint64_t call_id, const absl::Status& error,
                           Step& step) {
  const auto call = std::find_if(
      calls_.begin(), calls_.end(),
      [&](const auto& entry) { return entry.second.caller.id == call_id; });
  if (call != calls_.end()) Finish(call, error, step);
}

void DispatchMachine::FailAll(const absl::Status& error, Step& step) {
  for (const auto& [group, call] : std::exchange(calls_, {}))
    step.Reply(call.caller, error);
}

}  // namespace muster
