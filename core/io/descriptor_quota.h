#ifndef MUSTER_CORE_IO_DESCRIPTOR_QUOTA_H_
#define MUSTER_CORE_IO_DESCRIPTOR_QUOTA_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

// Shares a worker's file descriptors between its jobs. Thread-safe.
//
// A job may hold three quarters of the descriptors that the other jobs are not
// using. A job that runs alone can therefore use most of them, but it can never
// stop other jobs from adding ranks and connections. If a job's share shrinks
// because other jobs take descriptors, it may still hold as many as before, and
// a few more.
namespace muster {

// Represents descriptors that a job has taken. They count against the job until
// the last copy of this handle is destroyed.
using DescriptorShare = std::shared_ptr<void>;

// Counts `count` descriptors against `job`. If the job would exceed its share,
// fails with RESOURCE_EXHAUSTED and a message that names the limit.
absl::StatusOr<DescriptorShare> TakeDescriptors(const std::string& job,
                                                int count);

// How many descriptors this process may have open.
int64_t DescriptorLimit();

// Raises this process's soft limit on open files to its hard limit.
void RaiseDescriptorLimit();

}  // namespace muster

#endif  // MUSTER_CORE_IO_DESCRIPTOR_QUOTA_H_
