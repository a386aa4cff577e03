#ifndef MUSTER_SERVER_WORKER_RANKS_QUOTAS_H_
#define MUSTER_SERVER_WORKER_RANKS_QUOTAS_H_

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/io/descriptor_quota.h"

namespace muster {

// The limits on what one job may use on a worker.
struct JobLimits {
  // A rank counts once for each of its groups.
  int64_t ranks = 8192;
  // The number of works in flight.
  int64_t works = int64_t{1} << 20;
  // The total size in bytes of the shared buffers that the worker maps. If it
  // is 0, the limit is the size of the host's memory.
  int64_t shared_memory = 0;
};

// Tracks what each job uses on this worker, and enforces the JobLimits. Use
// only on the event loop's thread.
class Quotas {
 public:
  enum Resource { kRanks, kWorks, kSharedBytes, kSharedBuffers, kResources };
  using Amounts = std::array<int64_t, kResources>;

  // The part of a job's quota that one member uses. The destructor returns it.
  class Share {
   public:
    Share(Quotas& quotas, std::string job, DescriptorShare descriptors)
        : quotas_(quotas),
          job_(std::move(job)),
          descriptors_(std::move(descriptors)),
          total_(quotas.totals_[job_]) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share();

    // Fails with RESOURCE_EXHAUSTED, and changes nothing, if the job would
    // exceed its limit.
    absl::Status Take(Resource resource, int64_t amount);
    void Return(Resource resource, int64_t amount);
    void ReturnAll(Resource resource) { Return(resource, own_[resource]); }

   private:
    Quotas& quotas_;
    const std::string job_;
    const DescriptorShare descriptors_;
    Amounts& total_;
    Amounts own_ = {};
  };

  explicit Quotas(const JobLimits& limits);

  // Charges a new rank, and the file descriptors that it needs, to `job`.
  absl::StatusOr<std::unique_ptr<Share>> Admit(const std::string& job);

 private:
  const Amounts limits_;
  std::map<std::string, Amounts> totals_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_QUOTAS_H_
