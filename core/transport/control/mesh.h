#ifndef MUSTER_CORE_TRANSPORT_CONTROL_MESH_H_
#define MUSTER_CORE_TRANSPORT_CONTROL_MESH_H_

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "core/transport/control/peer_port.h"
#include "core/transport/data/tcp/tcp_transport.h"

namespace muster {

// One worker's connections to the other workers of one generation, each made at
// its first use. Event loop only, but for data().
class Mesh {
 public:
  // Called from the loop, never from within a call to the mesh.
  class Listener {
   public:
    virtual ~Listener() = default;
    // An error ends the connection.
    virtual absl::Status OnEnvelope(int peer, absl::string_view envelope) = 0;
    virtual absl::Status OnTransfer(int peer, absl::string_view frame) = 0;
    virtual absl::Status OnMessage(int peer,
                                   const wire::v1::PeerMessage& message) = 0;
    // A connection ended, or if not `was_up`, could not be made. Sending to the
    // peer again makes a new one.
    virtual void OnLost(int peer, bool was_up, const absl::Status& error) = 0;
  };

  Mesh(EventLoop& loop, PeerPort& port, Directory directory,
       Listener& listener);

  int self() const { return directory_.self(); }
  int size() const { return directory_.size(); }
  TcpTransport& data() { return data_; }

  // Makes sure of a connection, so that the peer's death is noticed.
  void Connect(int peer) { LinkTo(peer); }
  void SendEnvelope(int peer, absl::string_view head, absl::string_view tail) {
    LinkTo(peer).Send(kEnvelopeFrame, head, tail);
  }
  void SendTransfer(int peer, absl::string_view head, absl::string_view tail) {
    LinkTo(peer).Send(kTransferFrame, head, tail);
  }
  void Send(int peer, const wire::v1::PeerMessage& message);
  // Sends to the peers at distances 1, 2, 4 and so on, both ways. If each that
  // hears it spreads it too, it reaches all, also around dead ones.
  void Spread(const wire::v1::PeerMessage& message);

  // Spreads `last_words`, and ends every connection with them, so that no peer
  // takes the end for a death. Must be the last call.
  void Close(const wire::v1::PeerMessage& last_words);

 private:
  Link& LinkTo(int peer);
  Link& AddLink(int peer, absl::StatusOr<Stream> stream,
                absl::string_view greeting);
  void Adopt(const wire::v1::Handshake& handshake, Stream stream);
  absl::Status Deliver(int peer, const Record& record);
  std::vector<int> Neighbours() const;

  EventLoop& loop_;
  PeerPort& port_;
  Directory directory_;
  Listener& listener_;
  TcpTransport data_;
  // Two, where both called at once. Sending uses the first.
  absl::flat_hash_map<int, std::vector<std::unique_ptr<Link>>> links_;
};

}  // namespace muster

#endif  // MUSTER_CORE_TRANSPORT_CONTROL_MESH_H_
