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

// Returns the stored stall, unless the job has started again since.
const Why* FindStoredStall(const JobSnapshot& snapshot) {
  absl::Time latest = absl::InfinitePast();
  for (const GroupView& view : snapshot.groups)
    latest = std::max({latest, FromProto(view.group.generation().start_time()),
                       view.rerun_time});
  for (const GroupView& view : snapshot.groups) {
    if (view.stall.has_value() && view.stall->time >= latest)
      return &view.stall->verdict;
  }
  return nullptr;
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
  const bool healthy = verdict.verdict() == Why::HEALTHY ||
                       verdict.verdict() == Why::UNKNOWN ||
                       verdict.verdict() == Why::IDLE;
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

const Why* StallMemory::FindStallBefore(const Why& verdict,
                                        const JobSnapshot& snapshot) const {
  const Why* found =
      HasMovedOn(snapshot) ? FindStoredStall(snapshot) : &stall_->verdict;
  if (!verdict.final() || found == nullptr) return nullptr;
  const Why& stall = *found;
  const bool healthy = verdict.verdict() == Why::HEALTHY;
  // Killing a waiting rank causes a failure, unless the rank is waiting to
  // join. So a job that ended without a failure can only have been stuck at a
  // join.
  const bool explains =
      healthy ? stall.waits().empty() ? stall.at_fault().empty()
                                      : stall.waits(0).call() == "join"
              : stall.verdict() == Why::DEADLOCK ||
                    stall.verdict() == Why::BROKEN ||
                    !BlamesAllThat(stall, verdict) ||
                    (verdict.certain() &&
                     stall.at_fault_size() > verdict.at_fault_size());
  if (!explains || verdict.verdict() == Why::MISMATCH ||
      verdict.verdict() == Why::DEADLOCK ||
      verdict.verdict() == Why::BAD_NUMBERS)
    return nullptr;
  return found;
}

Why StallMemory::PreferStall(Why verdict, const JobSnapshot& snapshot) const {
  const Why* found = FindStallBefore(verdict, snapshot);
  if (found == nullptr) return verdict;
  Why stall = *found;
  stall.set_final(true);
  stall.set_certain(verdict.certain());
  stall.add_evidence(verdict.verdict() == Why::HEALTHY
                         ? "then the job ended"
                         : "then " + verdict.summary());
  return stall;
}

}  // namespace muster
