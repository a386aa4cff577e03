#ifndef MUSTER_CORE_TRANSPORT_HANDSHAKE_H_
#define MUSTER_CORE_TRANSPORT_HANDSHAKE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/protocol/peers.h"
#include "core/transport/stream.h"
#include "muster/wire/v1/peer.pb.h"

namespace muster {

// What a worker must know to call the other workers of a generation. A call
// starts with:
//
//   "MUSTER" | uint16 version | uint32 length | wire::v1::Handshake
struct Directory {
  struct Entry {
    std::string address;
    std::string incarnation;
  };

  // Starts connecting to `peer`. RESOURCE_EXHAUSTED means that this worker has
  // no descriptor to spare for the job.
  absl::StatusOr<Stream> Dial(int peer) const;
  // The first bytes to send to `peer`.
  std::string Greeting(int peer, wire::v1::Handshake::Lane lane) const;

  int self() const { return identity.peer(); }
  int size() const { return static_cast<int>(peers.size()); }

  // All of this worker's handshake but the incarnation and the lane.
  wire::v1::Handshake identity;
  std::vector<Entry> peers;
  // Null for plain text.
  std::shared_ptr<TlsContext> tls;
};

// Reads a handshake as it trickles in, and not a byte beyond.
class HandshakeReader {
 public:
  // Returns nothing while more is to come.
  absl::StatusOr<std::optional<wire::v1::Handshake>> Read(Stream& stream);

 private:
  std::string bytes_;
};

}  // namespace muster

#endif  // MUSTER_CORE_TRANSPORT_HANDSHAKE_H_
