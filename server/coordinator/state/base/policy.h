#ifndef MUSTER_SERVER_COORDINATOR_STATE_BASE_POLICY_H_
#define MUSTER_SERVER_COORDINATOR_STATE_BASE_POLICY_H_

#include <cstdint>

#include "absl/time/time.h"

namespace muster {

// What an operator can set of a coordinator.
struct Policy {
  // How long a worker may be silent.
  absl::Duration lease = absl::Seconds(10);
  // How long a job that its user named stays after its last use.
  absl::Duration keep_jobs = absl::InfiniteDuration();
  // The same for what Muster made by itself: jobs with generated names, groups
  // that nobody declared, ledgers, and the keys of meetings.
  absl::Duration keep_leftovers = absl::Hours(24);
  // How long a job may be stuck before the log says why.
  absl::Duration stall_time = absl::Seconds(30);
  // The most that one job may have. A value in a queue counts as a key.
  int64_t job_keys = int64_t{1} << 20;
  int64_t job_bytes = int64_t{1} << 30;
  int64_t job_groups = 32768;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_BASE_POLICY_H_
