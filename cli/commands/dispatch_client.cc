#include "cli/commands/dispatch_client.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "muster/v1/rendezvous.grpc.pb.h"

namespace muster {

void DispatchFlags::AddTo(Command command) {
  command
      .Add("--workers", workers,
           "Use only these workers, as ranks in this order; by default all "
           "workers, sorted by name")
      .As("NAME,...");
  command.Add("--job", job, "The job under which the ledger records the works")
      .As("JOB")
      .OrEnv("MUSTER_JOB");
  client.AddTo(command);
}

absl::StatusOr<DispatchClient> DispatchClient::Connect(
    const DispatchFlags& flags) {
  MUSTER_RETURN_IF_ERROR(CheckName("job", flags.job));
  MUSTER_ASSIGN_OR_RETURN(const std::string token, flags.client.token.Read());
  MUSTER_ASSIGN_OR_RETURN(
      auto client, CoordinatorClient::Create(flags.client.coordinator, token,
                                             flags.client.tls));
  return DispatchClient(flags, std::move(client));
}

absl::StatusOr<v1::CallResponse> DispatchClient::Call(
    const std::vector<std::string>& workers,
    const std::vector<v1::BoxedCall>& calls, int repeat) const {
  v1::CallRequest request;
  request.set_job(flags_.job);
  request.mutable_workers()->Assign(workers.begin(), workers.end());
  request.mutable_calls()->Assign(calls.begin(), calls.end());
  request.set_repeat(repeat);
  return Ask(&v1::Dispatch::Stub::Call, request);
}

absl::StatusOr<std::vector<std::string>> DispatchClient::AllWorkers() const {
  MUSTER_ASSIGN_OR_RETURN(const v1::ListWorkersResponse list,
                          client_->ListAll(&v1::Rendezvous::Stub::ListWorkers,
                                           {}, flags_.client.timeout));
  std::vector<std::string> names;
  for (const v1::Worker& worker : list.workers())
    names.push_back(worker.peer().name());
  return names;
}

absl::StatusOr<std::vector<std::string>> DispatchClient::ChosenWorkers() const {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const absl::string_view name :
       absl::StrSplit(flags_.workers, ',', absl::SkipWhitespace())) {
    MUSTER_RETURN_IF_ERROR(
        CheckName("a worker's name",
                  names.emplace_back(absl::StripAsciiWhitespace(name))));
    if (!seen.insert(names.back()).second)
      return Invalid("--workers has ", Quoted(names.back()), " twice");
  }
  if (names.empty()) {
    MUSTER_ASSIGN_OR_RETURN(names, AllWorkers());
  }
  if (names.empty()) return absl::NotFoundError("the cluster has no workers");
  return names;
}

absl::Duration MedianDuration(const v1::CallResult& result) {
  std::vector<absl::Duration> durations;
  for (const auto& duration : result.durations())
    durations.push_back(FromProto(duration));
  std::sort(durations.begin(), durations.end());
  return durations[durations.size() / 2];
}

}  // namespace muster
