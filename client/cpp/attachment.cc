#include "client/cpp/attachment.h"

#include <poll.h>

#include <utility>

#include "absl/time/clock.h"
#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/channel/channel.h"
#include "core/channel/packet_socket.h"
#include "core/work/fault.h"
#include "muster/wire/v1/channel.pb.h"

namespace muster {
namespace {

absl::StatusOr<std::unique_ptr<ParentOnlySocket>> Connect(
    const std::string& path, absl::Time deadline) {
  for (absl::Time quiet_until = Now() + kWorkerGrace;;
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

absl::StatusOr<v1::Seat> AwaitAnswer(const Fd& socket, const std::string& path,
                                     absl::Time deadline) {
  do {
    pollfd readable = {socket.get(), POLLIN};
    poll(&readable, 1, PollTimeout(deadline));
    wire::v1::WorkerPacket packet;
    if (Fd unused; !ReceivePacket(socket, packet, unused).ok()) {
      return absl::UnavailableError(
          absl::StrCat("the worker at ", Quoted(path),
                       " died while this rank waited to join"));
    }
    if (packet.has_seat()) return packet.seat();
    if (packet.has_refusal()) return FromRefusal(packet.refusal());
  } while (Now() < deadline);
  return absl::DeadlineExceededError(
      absl::StrCat("the worker at ", Quoted(path), " does not answer"));
}

}  // namespace

absl::StatusOr<Attachment> Attachment::Make(Enrolment& enrolment) {
  Attachment attachment;
  MUSTER_ASSIGN_OR_RETURN(
      attachment.memory,
      SharedMemory::Create(sizeof(Channel), SharedMemory::Pages::kOnFirstUse));
  MUSTER_ASSIGN_OR_RETURN(attachment.socket,
                          Connect(enrolment.worker, enrolment.deadline));

  wire::v1::RankPacket packet;
  wire::v1::RankPacket::Join& join = *packet.mutable_join();
  join.set_channel_version(kChannelVersion);
  join.set_token(enrolment.token);
  *join.mutable_request() = enrolment.request;
  *join.mutable_request()->mutable_timeout() =
      ToProto(enrolment.deadline - Now());
  if (!SendPacket(attachment.socket->fd(), packet, attachment.memory->fd()))
    return SystemError("cannot write to ", Quoted(enrolment.worker));
  MUSTER_ASSIGN_OR_RETURN(enrolment.seat,
                          AwaitAnswer(attachment.socket->fd(), enrolment.worker,
                                      enrolment.deadline + kWorkerGrace));
  return attachment;
}

}  // namespace muster
