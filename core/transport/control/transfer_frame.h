#ifndef MUSTER_CORE_TRANSPORT_CONTROL_TRANSFER_FRAME_H_
#define MUSTER_CORE_TRANSPORT_CONTROL_TRANSFER_FRAME_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// What workers tell each other about sends and receives, on the control lane.
// The receiver drives a transfer, so no data travels before there is room for
// it:
//
//   sender's worker     receiver's worker
//   kOffer         ->   waits for a receive that matches
//                  <-   kPull, up to kTransferLanes at a time
//   kChunk         ->
//                  <-   kDone, which completes the send
struct TransferFrame {
  enum Kind : uint32_t {
    // `body` is the tensor's type and the call site.
    kOffer = 1,
    kPull,
    // `body` is the elements that a kPull asked for.
    kChunk,
    kDone,
    // A receive waits for ranks of the other worker, which is to tell of their
    // departures. No other field counts.
    kListen,
  };

  struct Header {
    Kind kind;
    // Which of the receiver's lanes a chunk is for.
    uint32_t lane = 0;
    int32_t source = 0;
    int32_t destination = 0;
    // The send's position among its rank's transfers.
    int64_t number = 0;
    int64_t tag = 0;
    int64_t first_element = 0;
    int64_t elements = 0;
  };

  // Trusts nothing, and checks what a group of `size` ranks allows. The body
  // points into `bytes`.
  static absl::StatusOr<TransferFrame> Decode(absl::string_view bytes,
                                              int size);

  bool from_sender() const {
    return header.kind == kOffer || header.kind == kChunk;
  }

  Header header;
  absl::string_view body;
};

// How many chunks can be on their way to one rank, and how large each can be.
inline constexpr uint32_t kTransferLanes = 4;
inline constexpr int64_t kMaxChunkBytes = int64_t{256} << 10;

}  // namespace muster

#endif  // MUSTER_CORE_TRANSPORT_CONTROL_TRANSFER_FRAME_H_
