#ifndef MUSTER_CORE_TRANSPORT_CONTROL_AGREEMENT_H_
#define MUSTER_CORE_TRANSPORT_CONTROL_AGREEMENT_H_

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace muster {

// Finds out whether all workers have the same digest for a collective, and
// gives each the small payloads of all on the way. A plain state machine.
//
// It is Bruck's allgather. In round k a worker sends an envelope to the worker
// 2^k below it and gets one from the worker 2^k above, modulo their number. An
// envelope holds the payloads that the sender has so far, its digest, and
// whether it has seen another. After ceil(log2(workers)) rounds each has heard
// of all. Who talks to whom never depends on the collective, so workers that
// disagree still finish, and all learn that they disagree.
class Agreement {
 public:
  using Digest = std::array<uint64_t, 2>;
  using Sender = std::function<void(int peer, absl::string_view head,
                                    absl::string_view tail)>;

  // What is known of the calls' origins (see CallOrigin). The workers disagree
  // if the ids differ somewhere and a call was reordered somewhere.
  struct Origins {
    void Merge(const Origins& other) {
      differ |= other.differ | static_cast<uint32_t>(other.id != id);
      reordered |= other.reordered;
    }
    bool conflict() const { return differ != 0 && reordered != 0; }

    uint64_t id;
    uint32_t differ;
    uint32_t reordered;
  };

  Agreement(int self, int workers, Sender send);

  // Starts on the next collective, once the last is done(). `agreed` is false
  // if this worker's own ranks differ. `append_payload` adds a multiple of 8
  // bytes.
  void Start(const Digest& digest, bool agreed,
             const std::function<void(std::string&)>& append_payload,
             const Origins& origins = {});

  // Takes an envelope, which may be for the collective after the current one.
  absl::Status Receive(int peer, absl::string_view envelope);

  // Whether the collective that was last started has had all its rounds.
  bool done() const { return round_ == rounds_; }
  // The worker whose envelope is due, if not done().
  int awaited() const { return (self_ + (1 << round_)) % workers_; }
  // These two are for when it is done(), and hold until the next Start().
  bool agreed() const { return agreed_; }
  // By worker, each aligned to 8 bytes. Only if agreed().
  absl::Span<const absl::string_view> payloads() const { return payloads_; }

 private:
  struct Header {
    int64_t sequence_number;
    Digest digest;
    Origins origins;
    uint32_t round;
    uint32_t agreed;
  };

  int BlocksIn(int round) const;
  void SendRound();
  void Merge(absl::string_view envelope);
  void Advance();

  const int self_;
  const int workers_;
  const int rounds_;
  const Sender send_;

  int64_t sequence_number_ = -1;
  int round_;
  Digest digest_ = {};
  Origins origins_ = {};
  bool agreed_ = true;
  // The payloads of workers self, self + 1 and so on, each after its length in
  // 8 bytes, and where each ends.
  std::string blocks_;
  std::vector<size_t> ends_;
  std::vector<absl::string_view> payloads_;
  // Envelopes by the parity of their sequence number and their round; empty
  // where there is none. No peer can be more than one collective ahead.
  std::array<std::vector<std::string>, 2> inbox_;
};

}  // namespace muster

#endif  // MUSTER_CORE_TRANSPORT_CONTROL_AGREEMENT_H_
