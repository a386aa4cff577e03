#include "client/cpp/attachment.h"

#include <poll.h>

#include <utility>

#include "absl/time/clock.h"
#include "client/cpp/environment.h"
#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/process.h"
#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/channel/channel.h"
#include "core/channel/packet_socket.h"
#include "core/work/fault.h"

namespace muster {
namespace {

// How much longer than the timeout the worker may take to answer.
constexpr absl::Duration kAnswerGrace = absl::Seconds(2);
// A wait that is longer than this is worth a line in the log.
constexpr absl::Duration kQuietWait = absl::Seconds(2);

absl::StatusOr<v1::JoinGroupRequest> MakeRequest(const std::string& group,
                                                 const JoinOptions& options) {
  v1::JoinGroupRequest request;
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
  return request;
}

absl::StatusOr<std::unique_ptr<ParentOnlySocket>> Connect(
    const std::string& path, absl::Time deadline) {
  for (absl::Time quiet_until = Now() + kQuietWait;;
       absl::SleepFor(absl::Milliseconds(20))) {
    auto socket = ParentOnlySocket::Open([&] { return ConnectToWorker(path); });
    if (!absl::IsNotFound(socket.status()) &&
        !absl::IsUnavailable(socket.status()))
      return socket;
    if (Now() >= deadline)
      return absl::DeadlineExceededError(absl::StrCat(
          "timed out waiting for a worker: ", socket.status().message()));
    if (Now() < quiet_until) continue;
    Log(LogLevel::kWarning,
        "waiting for a worker: ", socket.status().message());
    quiet_until = absl::InfiniteFuture();
  }
}

absl::StatusOr<wire::v1::WorkerPacket::Joined> AwaitAnswer(
    const Fd& socket, const std::string& path, absl::Time deadline) {
  do {
    pollfd readable = {socket.get(), POLLIN};
    poll(&readable, 1, PollTimeout(deadline));
    wire::v1::WorkerPacket packet;
    if (Fd unused; !ReceivePacket(socket, packet, unused).ok()) {
      return absl::UnavailableError(
          absl::StrCat("the worker at ", Quoted(path),
                       " died while this rank waited to join"));
    }
    if (packet.has_joined()) return packet.joined();
    if (packet.has_refusal()) return FromRefusal(packet.refusal());
  } while (Now() < deadline);
  return absl::DeadlineExceededError(
      absl::StrCat("the worker at ", Quoted(path), " does not answer"));
}

}  // namespace

absl::StatusOr<Attachment> Attachment::Make(const std::string& group,
                                            const JoinOptions& options) {
  const absl::Time deadline = Now() + options.join_timeout;
  wire::v1::RankPacket packet;
  wire::v1::RankPacket::Join& join = *packet.mutable_join();
  join.set_channel_version(kChannelVersion);
  MUSTER_ASSIGN_OR_RETURN(
      const std::string path,
      GivenOrEnv(options.worker, "MUSTER_WORKER", "worker's socket"));
  MUSTER_ASSIGN_OR_RETURN(*join.mutable_token(), TokenOrEnv(options.token));
  MUSTER_ASSIGN_OR_RETURN(*join.mutable_request(), MakeRequest(group, options));

  Attachment attachment = {join.request().job(), group};
  MUSTER_ASSIGN_OR_RETURN(
      attachment.memory,
      SharedMemory::Create(sizeof(Channel), SharedMemory::Pages::kOnFirstUse));
  MUSTER_ASSIGN_OR_RETURN(attachment.socket, Connect(path, deadline));
  *join.mutable_request()->mutable_timeout() = ToProto(deadline - Now());
  if (!SendPacket(attachment.socket->fd(), packet, attachment.memory->fd()))
    return SystemError("cannot write to ", Quoted(path));
  MUSTER_ASSIGN_OR_RETURN(
      attachment.joined,
      AwaitAnswer(attachment.socket->fd(), path, deadline + kAnswerGrace));
  return attachment;
}

}  // namespace muster
