#ifndef MUSTER_BENCH_METHOD_H_
#define MUSTER_BENCH_METHOD_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "bench/trial.h"

// How a collective is measured, the same for Muster and its peers.
namespace muster::bench {

// Each of the functions returns when it is done.
struct Subject {
  const Trial& trial;
  std::byte* input;
  std::byte* output;
  std::function<absl::Status()> call;
  std::function<absl::Status()> barrier;
  // Leaves the maxima over all ranks.
  std::function<absl::Status(absl::Span<float>)> max;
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

// Runs rounds of up to 16 calls. A round fills the input, times its calls back
// to back on the slowest rank, and checks every element of the result. It warms
// up for a third of `span`, and then measures at least three rounds and `span`.
absl::StatusOr<Result> Measure(const Subject& subject, absl::Duration span);

// The command line of a peer's program ends in COLLECTIVE SECONDS BYTES...
struct PeerRun {
  PeerRun(absl::Span<char* const> words, int rank, int ranks);

  // Prints the result on rank 0. Ends the process after an error.
  void Report(const Subject& subject, absl::string_view algorithm) const;

  // Of float32.
  std::vector<Trial> trials;
  absl::Duration span;
};

}  // namespace muster::bench

#endif  // MUSTER_BENCH_METHOD_H_
