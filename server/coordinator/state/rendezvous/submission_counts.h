#ifndef MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_SUBMISSION_COUNTS_H_
#define MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_SUBMISSION_COUNTS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "muster/v1/rendezvous.pb.h"

namespace muster {

// Compares how many collectives each rank has submitted when it comes to commit
// a step. If the numbers differ, a collective is missing on some rank, and it
// would later be paired with one of another step.
class SubmissionCounts {
 public:
  // Records a rank's counts. Only its first report is used. `top_rank` is the
  // rank's number in error messages.
  absl::Status Add(const v1::CommitRequest& report, int top_rank);

  // Returns a fault once all of `size` ranks have reported on the same step,
  // and some disagree.
  std::optional<v1::Fault> FindMismatch(int size) const;

 private:
  std::set<int> reported_;
  // The pairs of step and attempt that ranks have reported on.
  std::set<std::pair<int64_t, int64_t>> questions_;
  // The ranks by group and count.
  std::map<std::string, std::map<int64_t, std::vector<int>>> ranks_;
  // Of the groups with different counts, the first by name.
  std::optional<std::string> disputed_;
  int64_t bytes_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_RENDEZVOUS_SUBMISSION_COUNTS_H_
