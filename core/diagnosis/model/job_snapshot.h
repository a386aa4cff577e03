#ifndef MUSTER_CORE_DIAGNOSIS_MODEL_JOB_SNAPSHOT_H_
#define MUSTER_CORE_DIAGNOSIS_MODEL_JOB_SNAPSHOT_H_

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

// A join or a commit vote at the coordinator, at which some ranks are waiting
// for the others.
struct PendingBarrier {
  // The name of the top group. The rank numbers below are ranks of that group.
  std::string top;
  absl::Duration waited;
  std::vector<std::pair<int, v1::Process>> present;
  std::vector<int> absent;
  // How many more ranks an elastic group needs before it can form.
  int ranks_needed = 0;
  // True if none of the waiting ranks was in the group's latest generation.
  bool starts_anew = false;
};

struct JoinFailure {
  v1::Fault fault;
  absl::Time time;
  std::string top;
};

// Why a job was stuck when it ended, and when that was stored.
struct StoredStall {
  v1::WhyResponse verdict;
  absl::Time time;
};

// What the coordinator knows about one group.
struct GroupView {
  bool watched() const { return group.has_watched(); }
  bool active() const { return group.state() == v1::Group::STATE_ACTIVE; }
  // The name of the group's top group. For a top group, this is its own name.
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
  // When a new rank last asked to join after all members had exited. This means
  // that the job was started again.
  absl::Time rerun_time = absl::InfinitePast();
  std::optional<StoredStall> stall;
};

// Calls of watched ranks that the ledger has found to differ.
struct OpenDispute {
  v1::Dispute dispute;
  absl::Time since;
  // Whether the status request has asked about it.
  bool asked = false;
};

// Everything that is known about a job at one moment. This is the input of the
// diagnosis engine.
struct JobSnapshot {
  absl::Time now;
  std::vector<GroupView> groups;
  // The workers' replies to a status request.
  std::vector<v1::GenerationStatus> statuses;
  // The incarnations of the workers that have not replied.
  absl::flat_hash_set<std::string> silent;
  // The workers that could not be asked at all, with the reason.
  std::map<std::string, absl::Status> unreachable;
  // Looks up a rank's last work in the ledger, by top group and rank.
  std::function<std::optional<v1::WorkRecord>(const std::string&, int)>
      last_work;
  // Looks up in the ledger how many works of a group have succeeded. The name
  // "" stands for all groups of the job.
  std::function<int64_t(const std::string&)> progress;
  std::optional<OpenDispute> dispute;
  // After this long without a call, the job counts as idle.
  absl::Duration stall_time = absl::InfiniteDuration();
};

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_MODEL_JOB_SNAPSHOT_H_
