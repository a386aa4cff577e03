#include <memory>
#include <string>

#include "cli/flags/flags.h"
#include "cli/format/output.h"
#include "client/cpp/common/coordinator_client.h"
#include "core/base/secret.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "muster/v1/store.grpc.pb.h"

namespace muster {
namespace {

struct DeleteJobFlags {
  std::string job;
  bool force = false;
  // A large job takes a while to remove.
  ClientFlags client = {.timeout = absl::Minutes(1)};
};

absl::Status DeleteJob(const DeleteJobFlags& flags) {
  MUSTER_RETURN_IF_ERROR(CheckName("job", flags.job));
  MUSTER_ASSIGN_OR_RETURN(const std::string token, flags.client.token.Read());
  MUSTER_ASSIGN_OR_RETURN(const auto client,
                          CoordinatorClient::Create(flags.client.coordinator,
                                                    token, flags.client.tls));
  v1::DeleteJobRequest request;
  request.set_job(flags.job);
  request.set_force(flags.force);
  request.set_request_id(RandomId());
  MUSTER_ASSIGN_OR_RETURN(
      const v1::DeleteJobResponse deleted,
      client->Call(&v1::Store::Stub::DeleteJob, request, flags.client.timeout));
  PrintLine(flags.client.json
                ? ToJson(deleted)
                : absl::StrCat("deleted job ", Quoted(flags.job),
                               " (keys: ", deleted.keys(),
                               ", groups: ", deleted.groups(), ")"));
  return absl::OkStatus();
}

}  // namespace

void AddJobCommand(Command muster) {
  const auto flags = std::make_shared<DeleteJobFlags>();
  Command command =
      muster.Subcommand("job", "Manage the jobs that the coordinator keeps")
          .Subcommand("delete",
                      "Delete a job with its keys, queues, groups and ledger");
  command.Add("JOB", flags->job, "The job").Required();
  command.Add("--force", flags->force,
              "Delete the job even if it has live ranks, and abort them");
  flags->client.AddTo(command);
  command.Footer("Example:\n  muster job delete demo");
  command.Run([flags] { return ExitCode(DeleteJob(*flags)); });
}

}  // namespace muster
