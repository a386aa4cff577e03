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

// Before a collective runs, its workers use an Agreement to check that they all
// have the same digest of its signature. The same messages also give every
// worker a small payload from each of the others. The class is a state machine
// that does no I/O itself and is not thread-safe.
//
// The algorithm is Bruck's allgather, which takes ceil(log2(workers)) rounds.
// In round k, worker w sends an envelope to worker w - 2^k and receives one
// from worker w + 2^k, modulo the number of workers. An envelope holds the
// sender's digest, whether the sender has seen a disagreement, and the payloads
// that the sender has collected and the receiver still lacks. A worker starts
// the next round when it has received the envelope of the current one.
//
// For example, five workers need three rounds. Worker 0 does the following, and
// the others do the same with all numbers shifted:
//
//   round   sends           receives          then has the payloads of
//   0       {0} to 4        {1} from 1        0, 1
//   1       {0, 1} to 3     {2, 3} from 2     0, 1, 2, 3
//   2       {0} to 1        {4} from 4        0, 1, 2, 3, 4
//
// Now suppose that worker 3 has a different digest. In round 0, workers 2 and 3
// each receive a digest that differs from their own. In round 1, they pass the
// disagreement to workers 0 and 1. In round 2, worker 3 passes it to worker 4.
// A worker that has seen a disagreement keeps sending envelopes, but without
// payloads.
//
// The pattern of messages never depends on the collective. So workers that
// disagree still finish all rounds, and all of them learn that they disagree.
class Agreement {
 public:
  using Digest = std::array<uint64_t, 2>;
  using Sender = std::function<void(int peer, absl::string_view head,
                                    absl::string_view tail)>;

  // What this worker has learned about the origins of the calls (see
  // CallOrigin). The workers disagree if any two ids differ and any call was
  // reordered.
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

  // Starts the agreement for the next collective. The previous one must be
  // done(). Pass false for `agreed` if this worker's own ranks disagree.
  // `append_payload` must append a multiple of 8 bytes.
  void Start(const Digest& digest, bool agreed,
             const std::function<void(std::string&)>& append_payload,
             const Origins& origins = {});

  // Handles an envelope from `peer`. It may belong to the current collective or
  // to the next one.
  absl::Status Receive(int peer, absl::string_view envelope);

  // Whether all rounds of the most recently started collective have finished.
  bool done() const { return round_ == rounds_; }
  // The worker whose envelope this worker is waiting for. Requires !done().
  int awaited() const { return (self_ + (1 << round_)) % workers_; }
  // agreed() and payloads() are valid from done() until the next Start().
  bool agreed() const { return agreed_; }
  // Each worker's payload, aligned to 8 bytes. Valid only if agreed().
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
  // `blocks_` holds the payloads of workers self, self + 1 and so on, each
  // preceded by its length in 8 bytes. `ends_` holds the offset at which each
  // payload ends.
  std::string blocks_;
  std::vector<size_t> ends_;
  std::vector<absl::string_view> payloads_;
  // Received envelopes that are not yet processed, indexed by the parity of
  // their sequence number and then by round. An unused slot is empty. The
  // parity is enough because no peer can be more than one collective ahead.
  std::array<std::vector<std::string>, 2> inbox_;
};

}  // namespace muster

#endif  // MUSTER_CORE_TRANSPORT_CONTROL_AGREEMENT_H_
