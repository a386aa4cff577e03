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

// Remembers the generations that have recently failed on this worker. A process
// usually exits after such a failure, and so leaves its other groups. Those
// groups should then blame the ranks that caused the first failure.
class RecentFailures {
 public:
  void Note(const v1::Group& group, const v1::Fault& fault, absl::Time now);

  // `departure` blames `rank` for leaving. If that rank was the victim of a
  // recent failure, and has submitted nothing in `generation` since, this
  // returns a fault that says so. The fault blames the culprits of that
  // failure, if any of them are ranks of `generation`.
  v1::Fault PassOnBlame(const v1::Generation& generation, int rank,
                        v1::Fault departure, absl::Time last_active,
                        absl::Time now) const;

 private:
  struct Failure {
    absl::Time time;
    std::string description;
    // Processes, as DescribeProcess names them. Sorted.
    std::vector<std::string> victims;
    std::vector<std::string> culprits;
  };

  std::deque<Failure> failures_;
};

// Tracks the sequence number of the first collective that cannot finish because
// ranks have left or died. The collectives before it can still finish.
class FirstBlockedSequence {
 public:
  // Notes a departure, and returns whether it has lowered the sequence number.
  bool Add(const v1::Fault& departure);

  // The fault for the blocked collectives. It is empty until a rank has left or
  // died.
  const std::optional<v1::Fault>& fault() const { return fault_; }
  bool Blocks(int64_t sequence_number) const {
    return fault_.has_value() && sequence_number >= fault_->sequence_number();
  }

 private:
  std::optional<v1::Fault> fault_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_FAILURES_DEPARTURES_H_
