#ifndef MUSTER_CORE_DIAGNOSIS_STALL_MEMORY_H_
#define MUSTER_CORE_DIAGNOSIS_STALL_MEMORY_H_

#include <optional>
#include <tuple>

#include "core/diagnosis/model/job_snapshot.h"

namespace muster {

// Remembers why a job was stuck, until the job makes progress again.
//
// When a stuck job is killed, its failure blames the rank that happens to die
// first. The last verdict that found the job stuck (the "stall") is then the
// better explanation.
class StallMemory {
 public:
  void Note(const v1::WhyResponse& verdict, const JobSnapshot& snapshot);
  // If `verdict` is final and the job ended while it was stuck, returns the
  // stall, which is either remembered here or stored with one of the job's
  // groups. Otherwise returns null.
  const v1::WhyResponse* FindStallBefore(const v1::WhyResponse& verdict,
                                         const JobSnapshot& snapshot) const;
  // Returns that stall as a final verdict, or else `verdict`.
  v1::WhyResponse PreferStall(v1::WhyResponse verdict,
                              const JobSnapshot& snapshot) const;

  bool empty() const { return !stall_.has_value(); }
  // Set if the last verdict found the job stuck.
  std::optional<absl::Time> stuck_since() const {
    return stuck_ ? std::optional(stall_->since) : std::nullopt;
  }

 private:
  // A value that changes when the job makes progress. It holds the start time
  // of the latest generation, the number of decided votes, and the number of
  // successful works in the group that was waiting.
  using Mark = std::tuple<absl::Time, int64_t, int64_t>;
  struct Stall {
    v1::WhyResponse verdict;
    Mark mark;
    absl::Time since;
  };

  static Mark MarkOf(const v1::WhyResponse& stall, const JobSnapshot& snapshot);
  bool HasMovedOn(const JobSnapshot& snapshot) const {
    return !stall_.has_value() ||
           stall_->mark != MarkOf(stall_->verdict, snapshot);
  }

  std::optional<Stall> stall_;
  bool stuck_ = false;
};

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_STALL_MEMORY_H_
