#ifndef MUSTER_CORE_RUNTIME_MEMORY_BUDGET_H_
#define MUSTER_CORE_RUNTIME_MEMORY_BUDGET_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace muster {

// Limits the memory that a worker allocates in sizes that clients choose. One
// job can use at most half of the limit. Copies of a MemoryBudget share the
// same limit. Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(int64_t limit);

  // Returns zeroed memory, which counts against the budget until its last owner
  // releases it. Pages that are never touched use no physical memory. Fails
  // with RESOURCE_EXHAUSTED.
  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(const std::string& job,
                                                      int64_t bytes) const;

  // Counts memory that the caller allocated elsewhere against the budget, until
  // the result is released. Fails like Allocate().
  absl::StatusOr<std::shared_ptr<void>> Charge(const std::string& job,
                                               int64_t bytes) const;

 private:
  class Account;

  std::shared_ptr<Account> account_;
};

}  // namespace muster

#endif  // MUSTER_CORE_RUNTIME_MEMORY_BUDGET_H_
