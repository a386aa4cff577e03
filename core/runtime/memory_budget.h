#ifndef MUSTER_CORE_RUNTIME_MEMORY_BUDGET_H_
#define MUSTER_CORE_RUNTIME_MEMORY_BUDGET_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace muster {

// Hands out the memory whose size a client chooses, within a limit of which one
// job can take half. Copies share the limit. Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(int64_t limit);

  // Zeroed memory, which counts until its last owner has gone. Pages that are
  // never touched cost nothing. Fails with RESOURCE_EXHAUSTED.
  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(const std::string& job,
                                                      int64_t bytes) const;

  // The same for memory that the caller has from elsewhere.
  absl::StatusOr<std::shared_ptr<void>> Charge(const std::string& job,
                                               int64_t bytes) const;

 private:
  class Account;

  std::shared_ptr<Account> account_;
};

}  // namespace muster

#endif  // MUSTER_CORE_RUNTIME_MEMORY_BUDGET_H_
