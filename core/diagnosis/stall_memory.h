#ifndef MUSTER_CORE_DIAGNOSIS_STALL_MEMORY_H_
#define MUSTER_CORE_DIAGNOSIS_STALL_MEMORY_H_

#include <optional>
#include <tuple>

#include "core/diagnosis/job_snapshot.h"

namespace muster {

// A job that is killed for being stuck fails for the rank that happens to die
// first. So this keeps the last verdict that found a job stuck, until the job
// moves on.
class StallMemory {
 public:
  void Note(const v1::WhyResponse& verdict, const JobSnapshot& snapshot);
  // The stall in place of a final verdict, if that is what the job ended in.
  v1::WhyResponse PreferStall(v1::WhyResponse verdict,
                              const JobSnapshot& snapshot) const;

  bool empty() const { return !stall_.has_value(); }
  // Set if the last verdict found the job stuck.
  std::optional<absl::Time> stuck_since() const {
    return stuck_ ? std::optional(stall_->since) : std::nullopt;
  }

 private:
  // The start of the latest generation, the decided votes, and the works of the
  // group that waited.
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
