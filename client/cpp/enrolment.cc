#include "client/cpp/enrolment.h"

#include <unistd.h>
#include "absl/strings/match.h"
#include "client/cpp/environment.h"
#include "core/base/clock.h"
#include "core/base/net.h"
#include "core/base/process.h"
#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {

absl::StatusOr<Enrolment> Enrolment::Make(const std::string& group,
                                          const JoinOptions& options) {
  Enrolment enrolment = {.deadline = Now() + options.join_timeout};
  v1::JoinGroupRequest& request = enrolment.request;
  MUSTER_ASSIGN_OR_RETURN(enrolment.worker,
                          GivenOrEnv(options.worker, "MUSTER_WORKER",
                                     "worker's socket or address"));
  MUSTER_ASSIGN_OR_RETURN(enrolment.token, TokenOrEnv(options.token));
  MUSTER_ASSIGN_OR_RETURN(*request.mutable_job(),
                          GivenOrEnv(options.job, "MUSTER_JOB", "job"));
  MUSTER_ASSIGN_OR_RETURN(const int rank,
                          GivenOrEnv(options.rank, "RANK", "rank"));
  MUSTER_ASSIGN_OR_RETURN(const int size,
                          GivenOrEnv(options.size, "WORLD_SIZE", "size"));
  MUSTER_RETURN_IF_ERROR(CheckName("job", request.job()));
  MUSTER_RETURN_IF_ERROR(CheckName("group", group));
  MUSTER_RETURN_IF_ERROR(CheckName("backend", options.group_options.backend));
  MUSTER_RETURN_IF_ERROR(CheckTimeout(options.group_options.timeout));
  MUSTER_RETURN_IF_ERROR(CheckTimeout(options.join_timeout));
  request.set_group(group);
  request.set_rank(rank);
  request.set_size(size);
  request.mutable_options()->set_backend(options.group_options.backend);
  *request.mutable_options()->mutable_timeout() =
      ToProto(options.group_options.timeout);
  request.mutable_process()->set_host(HostName());
  request.mutable_process()->set_pid(getpid());
  return enrolment;
}

bool Enrolment::over_grpc() const {
  return !absl::StrContains(worker, '/') && absl::StrContains(worker, ':') &&
         HostPort::Parse(worker).ok();
}

}  // namespace muster
