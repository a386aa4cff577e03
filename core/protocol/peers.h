#ifndef MUSTER_CORE_PROTOCOL_PEERS_H_
#define MUSTER_CORE_PROTOCOL_PEERS_H_

#include <cstddef>
#include <cstdint>

namespace muster {

// The version of the protocol between workers. It covers all messages that
// workers send each other, and the algorithms that they run.
inline constexpr uint16_t kPeerVersion = 6;

// The most `addresses` that a v1::Peer may have.
inline constexpr int kMaxPeerAddresses = 64;

}  // namespace muster

#endif  // MUSTER_CORE_PROTOCOL_PEERS_H_
