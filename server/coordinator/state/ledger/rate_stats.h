#ifndef MUSTER_SERVER_COORDINATOR_STATE_LEDGER_RATE_STATS_H_
#define MUSTER_SERVER_COORDINATOR_STATE_LEDGER_RATE_STATS_H_

#include <deque>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "core/protocol/reports.h"
#include "muster/v1/workers.pb.h"

namespace muster {

// A job's rates and stragglers, from what each worker last said of each
// generation.
//
// A collective starts at about one moment on all workers, so a rank is as late
// as it waits less than another. Only lengths of time are compared, each of
// them measured on one host.
class JobRates {
 public:
  // `source` stands for the generation on that worker.
  void Update(const std::string& source, const v1::Report& report,
              absl::Time now);
  void Close(const std::string& source);
  // Sets the rates and the stragglers.
  void Describe(absl::Time now, v1::SummarizeResponse& summary) const;
  int64_t bytes() const { return bytes_; }

 private:
  struct Sample {
    int64_t bytes() const;

    std::string generation_id;
    v1::Parent top;
    absl::Time start;
    absl::Time time;
    v1::RateStats rate_stats;
  };

  absl::flat_hash_map<std::string, Sample> open_;
  // Until they count for nothing.
  std::deque<Sample> closed_;
  int64_t bytes_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_LEDGER_RATE_STATS_H_
