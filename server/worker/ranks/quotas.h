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

// The most that one job may have on a worker.
struct JobLimits {
  // A rank counts once for each of its groups.
  int64_t ranks = 8192;
  // In flight.
  int64_t works = int64_t{1} << 20;
  // The bytes of shared buffers that the worker maps. If 0, the host's memory.
  int64_t shared_memory = 0;
};

// Holds each job to its limits. Event loop only.
class Quotas {
 public:
  enum Resource { kRanks, kWorks, kSharedBytes, kSharedBuffers, kResources };
  using Amounts = std::array<int64_t, kResources>;

  // What one member has of its job's, until it is destroyed.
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

    // Changes nothing if it fails, with RESOURCE_EXHAUSTED.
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

  // Counts a rank, and the file descriptors that it needs.
  absl::StatusOr<std::unique_ptr<Share>> Admit(const std::string& job);

 private:
  const Amounts limits_;
  std::map<std::string, Amounts> totals_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_QUOTAS_H_
