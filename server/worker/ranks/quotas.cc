#include "server/worker/ranks/quotas.h"

#include <unistd.h>

#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {

// A quarter of the mappings that Linux allows a process by default.
constexpr int64_t kMaxSharedBuffers = 16384;
// A member needs one descriptor for its connection (Unix socket or gRPC), and
// one for its generation's eventfd. Connections to other workers are counted
// when they are made.
constexpr int kDescriptorsPerMember = 2;

Quotas::Quotas(const JobLimits& limits)
    : limits_{limits.ranks, limits.works,
              limits.shared_memory > 0
                  ? limits.shared_memory
                  : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
              kMaxSharedBuffers} {}

absl::StatusOr<std::unique_ptr<Quotas::Share>> Quotas::Admit(
    const std::string& job) {
  MUSTER_RETURN_IF_ERROR(CheckName("job", job));
  MUSTER_ASSIGN_OR_RETURN(DescriptorShare descriptors,
                          TakeDescriptors(job, kDescriptorsPerMember));
  auto share = std::make_unique<Share>(*this, job, std::move(descriptors));
  MUSTER_RETURN_IF_ERROR(share->Take(kRanks, 1));
  return share;
}

Quotas::Share::~Share() {
  for (int resource = 0; resource < kResources; ++resource)
    total_[resource] -= own_[resource];
  if (total_[kRanks] == 0) quotas_.totals_.erase(job_);
}

absl::Status Quotas::Share::Take(Resource resource, int64_t amount) {
  const int64_t limit = quotas_.limits_[resource];
  if (amount <= limit - total_[resource]) {
    Return(resource, -amount);
    return absl::OkStatus();
  }
  constexpr const char* kWhat[] = {
      " ranks on this worker; the worker's --job-ranks flag sets this limit",
      " works in flight on this worker; the worker's --job-works flag sets "
      "this limit",
      " of shared buffers on this worker; the worker's --job-shared-memory "
      "flag sets this limit",
      " shared buffers on this worker"};
  return absl::ResourceExhaustedError(absl::StrCat(
      "job ", Quoted(job_), " would have more than ",
      resource == kSharedBytes ? FormatBytes(limit) : absl::StrCat(limit),
      kWhat[resource]));
}

void Quotas::Share::Return(Resource resource, int64_t amount) {
  own_[resource] -= amount;
  total_[resource] -= amount;
}

}  // namespace muster
