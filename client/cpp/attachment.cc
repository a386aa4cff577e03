#include "client/cpp/attachment.h"

#include <poll.h>

#include <utility>

#include "absl/time/clock.h"
#include "core/base/clock.h"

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
    const Enrolment& enrolment) {
  absl::StatusOr<std::unique_ptr<ParentOnlySocket>> socket;
  MUSTER_RETURN_IF_ERROR(enrolment.AwaitWorker([&](absl::Time /*soon*/) {
    socket = ParentOnlySocket::Open(
        [&] { return ConnectToWorker(enrolment.worker); });
    if (!socket.ok()) absl::SleepFor(absl::Milliseconds(20));
    return socket.status();
  }));
  // No folder guards such a name, so anyone can take it while the worker is
  // down.
  if (const uid_t owner = PeerOf((*socket)->fd()).uid;
      IsAbstract(enrolment.worker) && owner != geteuid() && owner != 0)
    return absl::PermissionDeniedError(absl::StrCat(
        "the socket ", Quoted(enrolment.worker), " belongs to user ", owner,
        "; a worker that serves other users must have its socket in a folder"));
  return socket;
}

absl::StatusOr<v1::Seat> AwaitAnswer(const Fd& socket,
                                     const Enrolment& enrolment) {
  wire::v1::WorkerPacket packet;
  bool alive = true;
  MUSTER_RETURN_IF_ERROR(
      enrolment
          .Await(enrolment.deadline + kWorkerGrace,
                 [&](absl::Time soon) {
                   pollfd readable = {socket.get(), POLLIN};
                   poll(&readable, 1, PollTimeout(soon));
                   Fd unused;
                   alive = ReceivePacket(socket, packet, unused).ok();
                   return !alive || packet.has_seat() || packet.has_refusal();
                 })
          .status());
  if (packet.has_seat()) return packet.seat();
  if (packet.has_refusal()) return FromRefusal(packet.refusal());
  const std::string worker = "the worker at " + Quoted(enrolment.worker);
  return alive ? absl::DeadlineExceededError(worker + " does not answer")
               : absl::UnavailableError(worker +
                                        " died while this rank waited to join");
}

}  // namespace

absl::StatusOr<Attachment> Attachment::Make(Enrolment& enrolment) {
  Attachment attachment;
  MUSTER_ASSIGN_OR_RETURN(
      attachment.memory,
      SharedMemory::Create(sizeof(Channel), SharedMemory::Pages::kOnFirstUse));
  MUSTER_ASSIGN_OR_RETURN(attachment.socket, Connect(enrolment));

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
                          AwaitAnswer(attachment.socket->fd(), enrolment));
  return attachment;
}

}  // namespace muster
