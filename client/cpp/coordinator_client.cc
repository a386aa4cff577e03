#include "client/cpp/coordinator_client.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "client/cpp/environment.h"
#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/status.h"
#include "proto/rpc/rpc.h"

namespace muster {
namespace {

constexpr absl::Duration kAnswerGrace = absl::Seconds(2);
constexpr absl::Duration kRetryInterval = absl::Milliseconds(50);
// A wait that is longer than this is worth a line in the log.
constexpr absl::Duration kQuietWait = absl::Seconds(2);

}  // namespace

CoordinatorClient::CoordinatorClient(std::vector<HostPort> addresses,
                                     std::string token)
    : addresses_(std::move(addresses)), token_(std::move(token)) {
  for (const HostPort& address : addresses_)
    channels_.push_back(Dial(address.ToString()));
}

absl::StatusOr<std::shared_ptr<CoordinatorClient>> CoordinatorClient::Create(
    const std::string& addresses, const std::string& token) {
  MUSTER_ASSIGN_OR_RETURN(
      const std::string text,
      GivenOrEnv(addresses, "MUSTER_COORDINATOR", "coordinator"));
  MUSTER_ASSIGN_OR_RETURN(std::vector<HostPort> list,
                          HostPort::ParseList(text));
  MUSTER_ASSIGN_OR_RETURN(std::string secret, TokenOrEnv(token));
  return ForkGuard::Share(std::unique_ptr<CoordinatorClient>(
      new CoordinatorClient(std::move(list), std::move(secret))));
}

void CoordinatorClient::Attempt::SetDeadline() {
  context.set_deadline(
      absl::ToChronoTime(absl::Now() + time_left + kAnswerGrace));
}

absl::Status CoordinatorClient::Retry(
    absl::Duration timeout, absl::FunctionRef<grpc::Status(Attempt&)> call) {
  MUSTER_RETURN_IF_ERROR(fork_guard_.Check());
  if (timeout != absl::ZeroDuration())
    MUSTER_RETURN_IF_ERROR(CheckTimeout(timeout));
  absl::Time since = Now();
  bool logged = false;
  for (absl::Duration left = timeout;;
       left = std::max(since + timeout - Now(), absl::ZeroDuration())) {
    const size_t index = current_;
    Attempt attempt = {channels_[index], left};
    SetToken(attempt.context, token_);
    absl::Status status = FromGrpc(call(attempt));
    // The coordinator's own timeouts are in time; this is gRPC's.
    const bool unanswered = absl::IsDeadlineExceeded(status) &&
                            Now() > since + timeout + kAnswerGrace / 2;
    // A server that shuts down cancels the calls that it has not yet taken.
    if (!absl::IsUnavailable(status) && !absl::IsCancelled(status) &&
        !unanswered)
      return status;

    if (attempt.got_through) since = Now();
    const std::string awaited =
        absl::StrCat("coordinator ", addresses_[index].ToString(), ": ",
                     unanswered ? "it does not answer" : status.message());
    if (Now() >= since + timeout)
      return absl::UnavailableError(absl::StrCat(
          "waited ", absl::FormatDuration(timeout), " for ", awaited));
    if (Now() > since + kQuietWait && !std::exchange(logged, true))
      Log(LogLevel::kWarning, "waiting for ", awaited);
    current_ = (index + 1) % channels_.size();
    // Unlike a sleep, this lets gRPC go on connecting.
    channels_[index]->WaitForStateChange(
        channels_[index]->GetState(true),
        absl::ToChronoTime(absl::Now() + kRetryInterval));
  }
}

}  // namespace muster
