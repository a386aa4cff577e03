#include "core/diagnosis/stall_memory.h"

#include <algorithm>

#include "core/base/proto_time.h"

namespace muster {
namespace {

using Why = v1::WhyResponse;

bool BlamesAllThat(const Why& more, const Why& fewer) {
  return !fewer.at_fault().empty() &&
         std::includes(more.at_fault().begin(), more.at_fault().end(),
                       fewer.at_fault().begin(), fewer.at_fault().end());
}

}  // namespace

StallMemory::Mark StallMemory::MarkOf(const Why& stall,
                                      const JobSnapshot& snapshot) {
  absl::Time start = absl::InfinitePast();
  int64_t decisions = 0;
  for (const GroupView& view : snapshot.groups) {
    start = std::max(start, FromProto(view.group.generation().start_time()));
    decisions += view.decisions;
  }
  return {
      start, decisions,
      snapshot.progress(stall.waits().empty() ? "" : stall.waits(0).group())};
}

void StallMemory::Note(const Why& verdict, const JobSnapshot& snapshot) {
  const bool healthy =
      verdict.verdict() == Why::HEALTHY || verdict.verdict() == Why::UNKNOWN;
  if (HasMovedOn(snapshot) || (healthy && !verdict.final())) stall_.reset();
  stuck_ = !healthy && !verdict.final();
  if (!stuck_) return;
  // While a stuck job is being killed, more and more of its ranks are absent.
  // Keep the earlier verdict, which blames fewer ranks.
  if (stall_.has_value() &&
      verdict.at_fault_size() > stall_->verdict.at_fault_size() &&
      BlamesAllThat(verdict, stall_->verdict))
    return;
  stall_ = {verdict, MarkOf(verdict, snapshot),
            stall_.has_value() ? stall_->since
                               : snapshot.now - FromProto(verdict.waited())};
}

Why StallMemory::PreferStall(Why verdict, const JobSnapshot& snapshot) const {
  if (!verdict.final() || HasMovedOn(snapshot)) return verdict;
  Why stall = stall_->verdict;
  const bool healthy = verdict.verdict() == Why::HEALTHY;
  // Killing a waiting rank causes a failure, unless the rank is waiting to
  // join. So a job that ended without a failure can only have been stuck at a
  // join.
  const bool explains =
      healthy
          ? stall.waits().empty() ? stall.at_fault().empty()
                                  : stall.waits(0).call() == "join"
          : stall.verdict() == Why::DEADLOCK || !BlamesAllThat(stall, verdict);
  if (!explains || verdict.verdict() == Why::MISMATCH ||
      verdict.verdict() == Why::DEADLOCK ||
      verdict.verdict() == Why::BAD_NUMBERS)
    return verdict;
  stall.set_final(true);
  stall.add_evidence(healthy ? "then the job ended"
                             : "then " + verdict.summary());
  return stall;
}

}  // namespace muster
