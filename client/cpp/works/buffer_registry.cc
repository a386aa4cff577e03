#include "client/cpp/works/buffer_registry.h"

#include "core/shm/channel.h"
#include "core/shm/packet_socket.h"
#include "muster/wire/v1/channel.pb.h"

namespace muster {

std::optional<uint64_t> BufferRegistry::Lend(SharedBuffer& buffer) {
  absl::MutexLock lock(&mutex_);
  if (const uint64_t id = buffer.id(); lent_.contains(id)) return id;
  if (socket_ == nullptr || lent_.size() >= kMaxMappedBuffers)
    return std::nullopt;
  const std::optional<uint64_t> id = buffer.Lend(
      [socket = socket_](uint64_t id, const Fd& memory) {
        wire::v1::RankPacket packet;
        packet.mutable_map_buffer()->set_id(id);
        return SendPacket(*socket, packet, memory);
      },
      weak_from_this(), [this](uint64_t id) { Revoke(id); });
  if (id.has_value()) lent_.insert(*id);
  return id;
}

void BufferRegistry::Revoke(uint64_t id) {
  if (fork_guard_.in_child()) return;
  {
    absl::MutexLock lock(&mutex_);
    revoked_.push_back(id);
  }
  Flush();
}

void BufferRegistry::Flush() {
  absl::MutexLock lock(&mutex_);
  for (; socket_ != nullptr && !revoked_.empty(); revoked_.pop_back()) {
    wire::v1::RankPacket packet;
    packet.mutable_unmap_buffer()->set_id(revoked_.back());
    if (!SendPacket(*socket_, packet)) return;
    lent_.erase(revoked_.back());
  }
}

void BufferRegistry::Close() {
  absl::MutexLock lock(&mutex_);
  socket_ = nullptr;
}

}  // namespace muster
