#ifndef MUSTER_CORE_SHM_PACKET_SOCKET_H_
#define MUSTER_CORE_SHM_PACKET_SOCKET_H_

#include <sys/socket.h>

#include <string>

#include "absl/status/statusor.h"
#include "core/io/fd.h"
#include "google/protobuf/message_lite.h"

namespace muster {

// The Unix socket between a rank and its worker. It carries file descriptors
// and the messages that are too rare to need the rings, and it tells each side
// when the other has exited. Each packet is one proto. No function here blocks,
// and each call is atomic.

// Fails with NOT_FOUND or UNAVAILABLE if no worker is there, or it is busy.
absl::StatusOr<Fd> ConnectToWorker(const std::string& path);

// Listens on `path`. If a dead worker left its socket there, replaces it, but
// never replaces any other file. The caller must hold a lock that stops other
// workers from using the path.
absl::StatusOr<Fd> ListenForRanks(const std::string& path);

// Returns whether the packet was sent. If it was not, the socket is full or
// closed; ReceivePacket tells which.
bool SendPacket(const Fd& socket, const google::protobuf::MessageLite& packet,
                const Fd& attachment = Fd());

// Returns whether there was a packet. Fails with UNAVAILABLE once the other
// side is gone and all that it sent has been read.
absl::StatusOr<bool> ReceivePacket(const Fd& socket,
                                   google::protobuf::MessageLite& packet,
                                   Fd& attachment);

// The process at the other end, as it was when it connected or listened.
ucred PeerOf(const Fd& socket);

// A path that starts with "@" names a socket in Linux's abstract namespace. It
// has no file, so nothing can delete it and it leaves nothing behind.
inline bool IsAbstract(const std::string& path) {
  return path.starts_with('@');
}

}  // namespace muster

#endif  // MUSTER_CORE_SHM_PACKET_SOCKET_H_
