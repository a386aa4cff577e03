#include "server/coordinator/state/job_keeper.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "core/work/fault.h"
#include "server/coordinator/state/rendezvous/generated_names.h"

namespace muster {

// How long an unused job keeps its history. An open watch counts as use, so
// after this time no watch is left that could resume.
constexpr absl::Duration kKeepHistory = absl::Minutes(10);

absl::StatusOr<v1::DeleteJobResponse> JobKeeper::DeleteJob(
    const v1::DeleteJobRequest& request, Step& step) {
  const std::string& job = request.job();
  step.store_job = job;
  const auto remove = [&]() -> absl::StatusOr<v1::DeleteJobResponse> {
    std::vector<GroupState*> groups;
    for (const GroupState* group : groups_.OfJob(job))
      groups.push_back(groups_.Find(job, group->record().name()));
    v1::DeleteJobResponse response;
    response.set_keys(keys_.job(job).keys());
    response.set_groups(std::ssize(groups));
    if (response.keys() == 0 && groups.empty() &&
        keys_.job(job).history.empty())
      return absl::NotFoundError(
          absl::StrCat("the coordinator has no job ", Quoted(job)));
    for (GroupState* group : groups) {
      // This notices the members that have fallen silent.
      group->Tick(step);
      if (!request.force() && (group->alive() || group->pending()))
        return absl::FailedPreconditionError(
            absl::StrCat("job ", Quoted(job), " still has live ranks in group ",
                         Quoted(group->record().name()),
                         "; stop them first, or use --force to abort them"));
    }
    for (GroupState* group : groups)
      group->Abort(
          MakeFault(v1::Fault::KIND_ABORTED, {}, "the job was deleted"), step);
    ClearJob(job, step);
    replies_.Shrink(job, step);
    return response;
  };
  return replies_.Once<v1::DeleteJobResponse>(request, step, remove,
                                              {.deletes = true});
}

void JobKeeper::ClearJob(const std::string& job, Step& step) {
  keys_.ClearJob(job, step.writes);
  groups_.RemoveJob(job, step);
  store_.WakeWatchers(job, step);
}

void JobKeeper::NoteUse(const std::set<std::string>& called, absl::Time now) {
  std::map<std::string, absl::Time> last_used;
  const auto note = [&](const std::string& job, absl::Time used) {
    const auto known = last_used_.find(job);
    const bool is_fresh = known == last_used_.end() || called.contains(job);
    absl::Time& time =
        last_used.try_emplace(job, is_fresh ? now : known->second)
            .first->second;
    time = std::clamp(used, time, std::max(time, now));
  };
  for (const auto& [name, job] : keys_.jobs()) note(name, absl::InfinitePast());
  // A generation may have started and ended between two sweeps.
  for (const auto& [key, group] : groups_.all())
    note(group.record().job(),
         group.in_use() ? now
                        : FromProto(group.record().generation().start_time()));
  last_used_ = std::move(last_used);
}

void JobKeeper::ExpireMeetings(Step& step) {
  std::map<Meeting, absl::Time> last_current;
  for (const auto& [name, job] : keys_.jobs()) {
    const std::vector<std::string> current = LatestMeetings(groups_, name);
    // Format version 2 did not record meetings as their keys were written.
    for (const std::string& id : current) {
      const auto first = job.values.lower_bound(id + "/");
      if (first != job.values.end() && absl::StartsWith(first->first, id + "/"))
        keys_.AddMeeting(name, id, step.writes);
    }
    for (const std::string& id : job.meetings) {
      const Meeting meeting = {name, id};
      const auto known = last_current_.find(meeting);
      const absl::Time time =
          known == last_current_.end() ||
                  std::count(current.begin(), current.end(), id) > 0
              ? last_used_.at(name)
              : known->second;
      last_current[meeting] = time;
      if (step.now - time >= policy_.keep_leftovers) expired_.insert(meeting);
    }
  }
  last_current_ = std::move(last_current);
}

bool JobKeeper::RemoveLeftovers(const std::string& job, Step& step) {
  bool removed = false;
  for (const GroupState* group : groups_.OfJob(job)) {
    // Keep a group with a committed step. Otherwise its unfinished run would
    // silently start again from the beginning.
    if (group->record().declared() || group->committed_step().has_value())
      continue;
    groups_.Remove(*group, step);
    removed = true;
  }
  return removed;
}

std::vector<std::string> JobKeeper::Sweep(const std::set<std::string>& called,
                                          Step& step) {
  NoteUse(called, step.now);
  if (!replies_.Writable(step.now, /*deletes=*/true).ok()) return {};
  replies_.Expire(step);
  ExpireMeetings(step);
  std::vector<std::string> expired;
  for (const auto& [job, time] : last_used_) {
    const absl::Duration idle = step.now - time;
    keys_.DropVoidRows(job, step.writes);
    if (idle >= kKeepHistory) keys_.DropHistory(job, step.writes);
    const bool leftovers_are_due = idle >= policy_.keep_leftovers;
    const bool all_is_due = idle >= policy_.keep_jobs ||
                            (leftovers_are_due && IsGeneratedJobName(job));
    if (all_is_due && (keys_.job(job).keys() > 0 || groups_.HasJob(job))) {
      ClearJob(job, step);
      expired.push_back(job);
    } else if (leftovers_are_due && RemoveLeftovers(job, step)) {
      expired.push_back(job);
    }
    if (all_is_due || leftovers_are_due) keys_.ForgetIfEmpty(job, step.writes);
  }
  return expired;
}

void JobKeeper::Tick(Step& step) {
  // Handle several meetings per tick. They are usually small, and a day of
  // restarts can leave many.
  for (int i = 0; i < 4 && !expired_.empty(); ++i) {
    const auto [job, id] = *expired_.begin();
    const bool is_gone = keys_.ShrinkMeeting(job, id, step.writes);
    store_.WakeWatchers(job, step);
    if (!is_gone) return;
    expired_.erase(expired_.begin());
  }
}

void JobKeeper::ContinueFrom(JobKeeper& earlier) {
  last_used_ = std::move(earlier.last_used_);
  last_current_ = std::move(earlier.last_current_);
}

}  // namespace muster
