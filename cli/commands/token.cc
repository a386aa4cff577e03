#include "server/serving/token.h"

#include <memory>

#include "absl/time/clock.h"
#include "cli/flags/flags.h"
#include "cli/format/output.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {
namespace {

struct TokenFlags {
  std::string job;
  bool workers = false;
  bool read = false;
  bool admin = false;
  absl::Duration expires = absl::InfiniteDuration();
  TokenFlag shared;
};

absl::Status PrintToken(const TokenFlags& flags, bool has_job) {
  if (int{flags.workers} + int{flags.admin} + int{flags.read || has_job} != 1)
    return Invalid(
        "give one of --job NAME, --workers, --read and --admin; only --read "
        "can be combined with --job");
  if (has_job) MUSTER_RETURN_IF_ERROR(CheckName("job", flags.job));
  Grant grant;
  grant.set_scope(flags.workers ? Grant::SCOPE_WORKERS
                  : flags.admin ? Grant::SCOPE_ADMIN
                  : flags.read  ? Grant::SCOPE_READ
                                : Grant::SCOPE_JOB);
  grant.set_job(flags.job);
  if (flags.expires != absl::InfiniteDuration())
    grant.set_expiry(absl::ToUnixSeconds(absl::Now() + flags.expires));
  MUSTER_ASSIGN_OR_RETURN(const std::string shared, flags.shared.Read());
  MUSTER_ASSIGN_OR_RETURN(const std::string token, MakeToken(shared, grant));
  PrintLine(token);
  return absl::OkStatus();
}

}  // namespace

void AddTokenCommand(Command muster) {
  const auto flags = std::make_shared<TokenFlags>();
  Command command = muster.Subcommand(
      "token",
      "Create a scoped token from the cluster's shared token, and print it");
  const Command::Flag job =
      command
          .Add("--job", flags->job,
               "Allow everything in this job, and nothing else")
          .As("NAME");
  command.Add("--workers", flags->workers,
              "Allow workers to attach to the coordinator");
  command.Add(
      "--read", flags->read,
      "Allow reading all jobs and the metrics; with --job, only that job");
  command.Add("--admin", flags->admin,
              "Allow everything except creating tokens");
  command.Add("--expires", flags->expires,
              "How long the token is valid, such as 12h or 7d");
  flags->shared.AddTo(command);
  command.Footer(
      "This command does not contact a server.\n\nExample:\n  muster token "
      "--job train-7 --expires 7d --token-file /etc/muster/token");
  command.Run(
      [flags, job] { return ExitCode(PrintToken(*flags, job.given())); });
}

}  // namespace muster
