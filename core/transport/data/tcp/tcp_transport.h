#ifndef MUSTER_CORE_TRANSPORT_DATA_TCP_TCP_TRANSPORT_H_
#define MUSTER_CORE_TRANSPORT_DATA_TCP_TCP_TRANSPORT_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "core/io/fd.h"
#include "core/runtime/bulk_copy.h"
#include "core/transport/handshake.h"

namespace muster {

// The data lane of one generation: a connection to each worker that Gloo talks
// to, which the lower of the two opens at first use. The thread that runs the
// algorithm moves the bytes itself, straight between socket and tensor.
//
// A message is `uint64 tag | uint64 length | 48 zeros | bytes`. Messages
// between two workers match in order, and both fields must be what the receiver
// expects. After any error the links are of no more use.
class TcpTransport {
 public:
  struct Transfer {
    int peer;
    uint64_t tag;
    std::byte* data;
    uint64_t bytes;
    // Gets the peer when the transfer is done.
    std::deque<int>* done;
  };
  struct Loss {
    int peer;
    absl::Status error;
  };

  // `directory` must outlive every call but the destructor.
  explicit TcpTransport(const Directory& directory);

  // These two are thread-safe.
  void Adopt(int peer, Stream stream);
  void Abort();

  // The rest is for one thread at a time.
  // A send starts at once, so that the caller can compute meanwhile.
  void Send(const Transfer& transfer);
  void Receive(const Transfer& transfer) { Queue(transfer, /*sending=*/false); }
  // Moves all transfers along until `done` is not empty. It has no timeout: the
  // owner keeps one deadline for the whole work, and aborts.
  absl::Status Await(const std::deque<int>& done);
  // The connection that failed, if one has.
  const std::optional<Loss>& loss() const { return loss_; }

 private:
  struct Header {
    uint64_t tag;
    uint64_t bytes;
    // Linux often starts a message on a fresh page, as a tensor starts.
    std::byte padding[48] = {};
  };
  static_assert(sizeof(Header) % kLeastFastLead == 0);
  struct Progress {
    Transfer transfer;
    Header header;
    // Of the header and the data together.
    size_t moved = 0;
  };
  struct Peer {
    std::optional<Stream> stream;
    std::string greeting;
    std::deque<Progress> sends;
    std::deque<Progress> receives;
  };

  void Queue(const Transfer& transfer, bool sending);
  absl::Status Connect(int index, Peer& peer);
  // These return whether they moved anything.
  bool AdvanceOrLose(int index);
  absl::StatusOr<bool> Advance(int index, Peer& peer);
  static absl::StatusOr<bool> Move(Stream& stream, std::deque<Progress>& queue,
                                   bool sending);
  void Sleep();

  const Directory& directory_;
  const Fd wakeup_;
  std::atomic<bool> aborted_ = false;
  absl::node_hash_map<int, Peer> peers_;
  // The peers with transfers under way.
  std::vector<int> active_;
  std::optional<Loss> loss_;

  absl::Mutex mutex_;
  absl::flat_hash_map<int, Stream> adopted_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

#endif  // MUSTER_CORE_TRANSPORT_DATA_TCP_TCP_TRANSPORT_H_
