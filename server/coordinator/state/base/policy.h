#ifndef MUSTER_SERVER_COORDINATOR_STATE_BASE_POLICY_H_
#define MUSTER_SERVER_COORDINATOR_STATE_BASE_POLICY_H_

#include <cstdint>

#include "absl/time/time.h"

namespace muster {

// The timeouts and limits that an administrator can set for a coordinator.
struct Policy {
  // How long a worker may be silent.
  absl::Duration lease = absl::Seconds(10);
  // How long a job with a user-chosen name is kept after its last use.
  absl::Duration keep_jobs = absl::InfiniteDuration();
  // How long data that Muster created by itself is kept after its last use:
  // jobs with generated names, undeclared groups, ledgers, and the keys of
  // meetings.
  absl::Duration keep_leftovers = absl::Hours(24);
  // How long a job may be stuck before the cause is logged.
  absl::Duration stall_time = absl::Seconds(30);
  // The limits for one job. A value in a queue counts as a key.
  int64_t job_keys = int64_t{1} << 20;
  int64_t job_bytes = int64_t{1} << 30;
  int64_t job_groups = 32768;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_BASE_POLICY_H_
