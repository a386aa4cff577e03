#ifndef MUSTER_BENCH_METHOD_H_
#define MUSTER_BENCH_METHOD_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

// How an allreduce is measured, the same for Muster and its peers.
namespace muster::bench {

// With more, the sums that are checked would not be exact in float32.
inline constexpr int kMaxRanks = 1024;

struct Subject {
  int rank;
  int ranks;
  absl::Span<float> values;
  // Sums `values` over all ranks, in place, and returns when it is done.
  std::function<absl::Status()> allreduce;
  std::function<absl::Status()> barrier;
};

struct Result {
  // `more` is further fields, as JSON.
  std::string ToJson(absl::string_view more) const;

  int ranks;
  int64_t bytes;
  int64_t calls;
  // Over the rounds, of the time of a call.
  double median_us;
  double fastest_us;
  double mean_us;
};

// Runs rounds of up to 16 calls. A round fills the tensor, times its calls back
// to back, and checks every element on every rank; since each call sums the
// last one's result, that checks them all. It warms up for 0.2 s, and then
// measures at least five rounds and 0.6 s.
absl::StatusOr<Result> Measure(const Subject& subject);

// Prints the result on rank 0, or the error, and returns whether there was
// none.
bool Report(const Subject& subject, absl::string_view more);

}  // namespace muster::bench

#endif  // MUSTER_BENCH_METHOD_H_
