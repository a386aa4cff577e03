#include "core/transport/control/transfer_frame.h"

#include "core/base/bytes.h"
#include "core/base/status.h"

namespace muster {

absl::StatusOr<TransferFrame> TransferFrame::Decode(absl::string_view bytes,
                                                    int size) {
  ByteReader reader(bytes);
  const auto header = reader.Get<Header>();
  const auto is_rank = [&](int rank) { return rank >= 0 && rank < size; };
  if (!reader.ok() || header.kind < kOffer || header.kind > kListen ||
      header.lane >= kTransferLanes || !is_rank(header.source) ||
      !is_rank(header.destination) || header.first_element < 0 ||
      header.elements < 0 || header.elements > kMaxChunkBytes ||
      std::ssize(reader.rest()) > kMaxChunkBytes) {
    return Invalid("it sent a malformed transfer frame");
  }
  return TransferFrame{header, reader.rest()};
}

}  // namespace muster
