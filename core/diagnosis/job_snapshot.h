#ifndef MUSTER_CORE_DIAGNOSIS_JOB_SNAPSHOT_H_
#define MUSTER_CORE_DIAGNOSIS_JOB_SNAPSHOT_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "muster/v1/workers.pb.h"

namespace muster {

// Ranks that wait at the coordinator for others: to join, or to vote.
struct PendingBarrier {
  // The top group, whose numbers the ranks have here.
  std::string top;
  absl::Duration waited;
  std::vector<std::pair<int, v1::Process>> present;
  std::vector<int> absent;
  // How many more an elastic group needs.
  int lacking = 0;
  // None of them was in the group's latest generation.
  bool starts_anew = false;
};

struct JoinFailure {
  v1::Fault fault;
  absl::Time time;
  std::string top;
};

// What the coordinator knows of a group.
struct GroupView {
  bool active() const { return group.state() == v1::Group::STATE_ACTIVE; }
  // The name of its top group, which may be its own.
  const std::string& top() const {
    return group.generation().has_top() ? group.generation().top().group()
           : joining.has_value()        ? joining->top
           : join_failure.has_value()   ? join_failure->top
                                        : group.name();
  }
  bool is_top() const { return top() == group.name(); }

  v1::Group group;
  std::optional<PendingBarrier> joining;
  std::optional<PendingBarrier> voting;
  std::optional<JoinFailure> join_failure;
  // How many votes this coordinator has decided.
  int64_t decisions = 0;
  // When a rank last came to join after all members had gone.
  absl::Time rerun_time = absl::InfinitePast();
};

// All that is known of a job at one moment.
struct JobSnapshot {
  absl::Time now;
  std::vector<GroupView> groups;
  // What its workers have answered to a roll call.
  std::vector<v1::GenerationStatus> statuses;
  // The incarnations of those that have not.
  absl::flat_hash_set<std::string> silent;
  // The workers that could not be asked at all, with the reason.
  std::map<std::string, absl::Status> unreachable;
  // From the ledger, by top group and rank.
  std::function<std::optional<v1::WorkRecord>(const std::string&, int)>
      last_work;
  // From the ledger, the works of a group that have succeeded; for "", of all.
  std::function<int64_t(const std::string&)> progress;
};

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_JOB_SNAPSHOT_H_
