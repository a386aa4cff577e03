#include "client/cpp/common/coordinator_client.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "client/cpp/common/environment.h"
#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/status.h"
#include "rpc/rpc.h"

namespace muster {
namespace {

constexpr absl::Duration kAnswerGrace = absl::Seconds(2);
constexpr absl::Duration kFirstPause = absl::Milliseconds(20);
constexpr absl::Duration kLongestPause = absl::Milliseconds(200);
constexpr absl::Duration kSearchTime = absl::Milliseconds(500);
// A wait that is longer than this is logged.
constexpr absl::Duration kQuietWait = absl::Seconds(2);
// Keepalives end a call within this time after its connection has broken.
constexpr absl::Duration kLongestSilence = absl::Minutes(1);

}  // namespace

absl::StatusOr<std::shared_ptr<CoordinatorClient>> CoordinatorClient::Create(
    const std::string& addresses, const std::string& token,
    const TlsFiles& tls) {
  MUSTER_ASSIGN_OR_RETURN(
      const std::string text,
      GivenOrEnv(addresses, "MUSTER_COORDINATOR", "coordinator"));
  MUSTER_ASSIGN_OR_RETURN(std::vector<HostPort> list,
                          HostPort::ParseList(text));
  MUSTER_ASSIGN_OR_RETURN(std::string secret, TokenOrEnv(token));
  MUSTER_ASSIGN_OR_RETURN(TlsFiles files, TlsOrEnv(tls));
  return ForkGuard::Share(
      std::unique_ptr<CoordinatorClient>(new CoordinatorClient(
          Endpoints(std::move(list), {.tls = std::move(files)}),
          std::move(secret))));
}

CoordinatorClient::Connection CoordinatorClient::Found() const {
  return search_.valid() && search_.wait_for(std::chrono::seconds(0)) ==
                                std::future_status::ready
             ? search_.get()
             : nullptr;
}

CoordinatorClient::Connection CoordinatorClient::Connect(
    Cancellation& cancellation) {
  std::shared_future<Connection> search;
  {
    absl::MutexLock lock(&mutex_);
    // If no thread can be started, get() below does the search.
    if (!search_.valid())
      search_ = std::async([this]() -> Connection {
        return std::make_shared<Endpoints::Connection>(
            endpoints_.Next(kSearchTime));
      });
    search = search_;
  }
  while (!cancellation.Poll()) {
    if (search.wait_for(absl::ToChronoNanoseconds(
            std::min(cancellation.TimeToPoll(), kSearchTime))) !=
        std::future_status::timeout)
      return search.get();
  }
  return nullptr;
}

absl::Status CoordinatorClient::CheckCallTimeout(absl::Duration timeout) {
  return timeout == absl::ZeroDuration() ? absl::OkStatus()
                                         : CheckTimeout(timeout);
}

std::shared_ptr<grpc::Channel> CoordinatorClient::ReadyChannel() {
  absl::MutexLock lock(&mutex_);
  const Connection connection = Found();
  return connection != nullptr && !connection->is_one_of_several &&
                 connection->channel->GetState(false) == GRPC_CHANNEL_READY
             ? connection->channel
             : nullptr;
}

void CoordinatorClient::Forget(const Connection& failed) {
  absl::MutexLock lock(&mutex_);
  if (Found() == failed) search_ = {};
}

void CoordinatorClient::Attempt::SetDeadline() {
  context.set_deadline(
      absl::ToChronoTime(absl::Now() + time_left + kAnswerGrace));
}

bool CoordinatorClient::Attempt::Await(grpc::CompletionQueue& queue) {
  const Cancellation::Event event = cancellation.Await(queue);
  if (event == Cancellation::Event::kNone) {
    context.TryCancel();
    Cancellation().Await(queue);
  }
  return event == Cancellation::Event::kSucceeded;
}

absl::Status CoordinatorClient::Retry(
    absl::Duration timeout, Cancellation& cancellation,
    absl::FunctionRef<grpc::Status(Attempt&)> call) {
  MUSTER_RETURN_IF_ERROR(fork_guard_.Check());
  MUSTER_RETURN_IF_ERROR(CheckCallTimeout(timeout));
  absl::Time since = Now();
  // The earliest time at which a failed attempt may have taken effect.
  std::optional<absl::Time> in_doubt_since;
  bool logged = false;
  absl::Duration pause = kFirstPause;
  for (absl::Duration left = timeout;;
       left = std::max(since + timeout - Now(), absl::ZeroDuration())) {
    const Connection connection = Connect(cancellation);
    MUSTER_RETURN_IF_ERROR(cancellation.status());
    Attempt attempt = {connection->channel, cancellation, left};
    if (in_doubt_since.has_value()) attempt.retry_age = Now() - *in_doubt_since;
    SetToken(attempt.context, token_);
    const absl::Time start = Now();
    absl::Status status = FromGrpc(call(attempt));
    MUSTER_RETURN_IF_ERROR(cancellation.status());
    if (absl::IsUnimplemented(status) && status.message().empty())
      return NotACoordinator(connection->name);
    // The coordinator reports its own timeouts promptly. A late
    // DEADLINE_EXCEEDED comes from gRPC, and means that the coordinator did not
    // answer.
    const bool unanswered = absl::IsDeadlineExceeded(status) &&
                            Now() > since + timeout + kAnswerGrace / 2;
    // A server that shuts down cancels the calls that it has not yet accepted.
    if (!absl::IsUnavailable(status) && !absl::IsCancelled(status) &&
        !unanswered)
      return status;

    Forget(connection);
    // If a call was waiting on a healthy connection, it had not taken effect
    // until shortly before the connection broke. Neither had any earlier
    // attempt, because this attempt would then have got the stored reply
    // immediately.
    if (!in_doubt_since.has_value() ||
        (attempt.waits && !unanswered && Now() > start + kLongestSilence))
      in_doubt_since =
          attempt.waits ? std::max(since, Now() - kLongestSilence) : since;
    if (attempt.got_through) since = Now();
    const std::string awaited =
        absl::StrCat("coordinator ", connection->name.ToString(), ": ",
                     unanswered ? "it does not answer" : status.message());
    if (Now() >= since + timeout)
      return absl::UnavailableError(absl::StrCat(
          "waited ", absl::FormatDuration(timeout), " for ", awaited));
    if (Now() > since + kQuietWait && !std::exchange(logged, true))
      Log(LogLevel::kWarning, "waiting for ", awaited);
    cancellation.SleepFor(std::min(pause, since + timeout - Now()));
    pause = std::min(2 * pause, kLongestPause);
  }
}

}  // namespace muster
