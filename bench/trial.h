#ifndef MUSTER_BENCH_TRIAL_H_
#define MUSTER_BENCH_TRIAL_H_

#include <array>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "muster/dtype.h"

namespace muster::bench {

// With more, the sums that are checked would not be exact in float32.
inline constexpr int kMaxRanks = 1024;

// Rank 0 is every root. kReduce takes the maximum, which a peer may leave on
// other ranks too without spoiling the next call. With kSend each rank sends to
// the next, and receives from the one before.
enum class Collective {
  kAllReduce,
  kReduce,
  kBroadcast,
  kAllGather,
  kGather,
  kScatter,
  kReduceScatter,
  kAllToAll,
  kSend,
  kBarrier,
};
inline constexpr std::array<const char*, 10> kCollectiveNames = {
    "allreduce", "reduce",         "broadcast", "allgather", "gather",
    "scatter",   "reduce_scatter", "alltoall",  "send",      "barrier"};

// One collective at one size as one rank sees it: what its tensors hold before,
// and what they must hold after.
class Trial {
 public:
  // `bytes` is the size of the larger tensor, but each rank's part of one has
  // at least an element.
  Trial(Collective collective, DType dtype, int64_t bytes, int rank, int ranks);

  Collective collective() const { return collective_; }
  int64_t bytes() const { return bytes_; }
  int rank() const { return rank_; }
  int ranks() const { return ranks_; }
  // In elements. A collective that works in place has no output.
  int64_t part() const { return part_; }
  int64_t input() const { return part_ * input_parts_; }
  int64_t output() const { return part_ * output_parts_; }

  // How many calls in a row leave values that are exact, whatever the order of
  // operands. At most 16, and 0 if not even one.
  int MostCalls() const;

  // The values differ from round to round, so nothing stale passes the check.
  void Fill(int round, std::byte* input) const;
  absl::Status Check(int round, int calls, const std::byte* input,
                     const std::byte* output) const;

 private:
  // Of an element of the result's `part` whose position gives it `base`.
  double Expected(int base, int part, int calls) const;

  Collective collective_;
  DType dtype_;
  int64_t bytes_;
  int rank_;
  int ranks_;
  int input_parts_ = 1;
  int output_parts_ = 0;
  int64_t part_;
};

}  // namespace muster::bench

#endif  // MUSTER_BENCH_TRIAL_H_
