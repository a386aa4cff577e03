#include "core/transport/control/mesh.h"

#include <algorithm>
#include <utility>

#include "core/base/status.h"

namespace muster {

constexpr size_t kMaxLinksPerPeer = 4;

Mesh::Mesh(EventLoop& loop, PeerPort& port, PeerDirectory directory,
           const DataTransport::Factory& make_data_transport,
           Listener& listener)
    : loop_(loop),
      port_(port),
      directory_(std::move(directory)),
      listener_(listener),
      data_(make_data_transport(directory_)) {
  directory_.tls = port_.tls();
  port_.Open(directory_.identity,
             [this](const wire::v1::Handshake& handshake, Stream stream) {
               Adopt(handshake, std::move(stream));
             });
}

void Mesh::Send(int peer, const wire::v1::PeerMessage& message) {
  LinkTo(peer).Send(kMessageFrame, message.SerializeAsString());
}

void Mesh::Spread(const wire::v1::PeerMessage& message) {
  for (const int peer : Neighbours()) Send(peer, message);
}

void Mesh::Close(const wire::v1::PeerMessage& final_message) {
  for (const int peer : Neighbours()) Connect(peer);
  const std::string bytes = final_message.SerializeAsString();
  for (auto& [peer, links] : std::exchange(links_, {})) {
    for (auto& link : links) port_.Dismiss(std::move(link), bytes);
  }
  port_.Close(directory_.identity.generation_id(), final_message);
}

std::vector<int> Mesh::Neighbours() const {
  std::vector<int> peers;
  for (int distance = 1; distance < size(); distance *= 2) {
    for (const int peer : {(self() + distance) % size(),
                           (self() - distance + size()) % size()}) {
      if (std::find(peers.begin(), peers.end(), peer) == peers.end())
        peers.push_back(peer);
    }
  }
  return peers;
}

Link& Mesh::LinkTo(int peer) {
  if (const auto& links = links_[peer]; !links.empty()) return *links.front();
  return AddLink(
      peer, directory_.Dial(peer),
      directory_.EncodeHandshake(peer, wire::v1::Handshake::LANE_CONTROL));
}

Link& Mesh::AddLink(int peer, absl::StatusOr<Stream> stream,
                    absl::string_view greeting) {
  const auto on_end = [this, peer](const absl::Status& error) {
    auto& links = links_[peer];
    const auto ended =
        std::find_if(links.begin(), links.end(),
                     [](const auto& link) { return link->ended(); });
    const bool was_up = (*ended)->was_up();
    port_.Dismiss(std::move(*ended), "");
    links.erase(ended);
    listener_.OnLost(peer, was_up, error);
  };
  const auto on_record = [this, peer](const Record& record) {
    return Deliver(peer, record);
  };
  return *links_[peer].emplace_back(std::make_unique<Link>(
      loop_, std::move(stream), greeting, Link::Callbacks{on_record, on_end}));
}

void Mesh::Adopt(const wire::v1::Handshake& handshake, Stream stream) {
  const int peer = handshake.peer();
  if (peer < 0 || peer >= size() || peer == self()) return;
  const absl::Status charged = stream.ChargeTo(directory_.identity.job());
  if (handshake.lane() == wire::v1::Handshake::LANE_DATA) {
    data_->Adopt(peer, std::move(stream));
  } else if (links_[peer].size() < kMaxLinksPerPeer) {
    AddLink(peer, std::move(stream), "");
  }
  // A link that fails at once ends the generation. The caller's connection
  // stays until then, so that the caller hears why.
  if (!charged.ok()) AddLink(peer, charged, "");
}

absl::Status Mesh::Deliver(int peer, const Record& record) {
  if (record.type == kEnvelopeFrame)
    return listener_.OnEnvelope(peer, record.body);
  if (record.type == kTransferFrame)
    return listener_.OnTransfer(peer, record.body);
  wire::v1::PeerMessage message;
  if (record.type != kMessageFrame ||
      !message.ParseFromArray(record.body.data(),
                              static_cast<int>(record.body.size()))) {
    return Invalid("it sent a malformed frame");
  }
  return listener_.OnMessage(peer, message);
}

}  // namespace muster
