#ifndef MUSTER_SERVER_WORKER_FAILURES_DEPARTURES_H_
#define MUSTER_SERVER_WORKER_FAILURES_DEPARTURES_H_

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "muster/v1/rendezvous.pb.h"

namespace muster {

// A fault that blames one rank, and says where that runs.
v1::Fault FaultOfRank(const v1::Generation& generation, int rank,
                      v1::Fault::Kind kind, absl::string_view cause);

// The generations that have just failed on this worker. A process that leaves
// its other groups right after such a failure does so because of it.
class RecentFailures {
 public:
  void Note(const v1::Group& group, const v1::Fault& fault, absl::Time now);

  // `departure` blames `rank` for going. If that rank was a victim a moment
  // ago, and has done nothing in `generation` since, this tells so and moves
  // the blame to those of the culprits that are ranks of `generation`.
  v1::Fault PassOnBlame(const v1::Generation& generation, int rank,
                        v1::Fault departure, absl::Time last_active,
                        absl::Time now) const;

 private:
  struct Failure {
    absl::Time time;
    std::string story;
    // Processes, as DescribeProcess names them. Sorted.
    std::vector<std::string> victims;
    std::vector<std::string> culprits;
  };

  std::deque<Failure> failures_;
};

// The first collective of a generation that cannot finish because ranks are
// gone.
class FirstBlockedSequence {
 public:
  // Takes in a departure, and returns whether that brought the horizon nearer.
  bool Add(const v1::Fault& departure);

  // None while no rank has gone.
  const std::optional<v1::Fault>& fault() const { return fault_; }
  bool Blocks(int64_t sequence_number) const {
    return fault_.has_value() && sequence_number >= fault_->sequence_number();
  }

 private:
  std::optional<v1::Fault> fault_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_FAILURES_DEPARTURES_H_
