#ifndef MUSTER_CORE_IO_DESCRIPTOR_QUOTA_H_
#define MUSTER_CORE_IO_DESCRIPTOR_QUOTA_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

// Shares a worker's file descriptors between its jobs. Thread-safe.
//
// A job may hold three quarters of the descriptors that the other jobs leave.
// So a job on its own can use most of them, and however many it asks for, the
// other jobs can still add ranks and connections. A job whose share has shrunk
// keeps what it had, and may add a little to that.
namespace muster {

// The descriptors count against their job until the last copy is destroyed.
using DescriptorShare = std::shared_ptr<void>;

// Fails with RESOURCE_EXHAUSTED, and names the limit.
absl::StatusOr<DescriptorShare> TakeDescriptors(const std::string& job,
                                                int count);

// How many descriptors this process may have open.
int64_t DescriptorLimit();

}  // namespace muster

#endif  // MUSTER_CORE_IO_DESCRIPTOR_QUOTA_H_
