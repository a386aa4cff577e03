#include "core/runtime/memory_budget.h"

#include <cstdlib>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/runtime/thread_cache.h"

namespace muster {
namespace {

// The approximate bookkeeping cost of one allocation, in bytes.
constexpr int64_t kOverhead = 256;
constexpr int64_t kMaxQuickFreeBytes = int64_t{16} << 20;

}  // namespace

class MemoryBudget::Account {
 public:
  explicit Account(int64_t limit) : limit_(limit) {}

  absl::Status Take(const std::string& job, int64_t bytes) {
    absl::MutexLock lock(&mutex_);
    const auto entry = by_job_.find(job);
    const int64_t held = entry == by_job_.end() ? 0 : entry->second;
    if (bytes > limit_ / 2 - held || bytes > limit_ - total_) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the worker has no room for ", FormatBytes(bytes - kOverhead),
          " more: it holds ", FormatBytes(held), " for job ", Quoted(job),
          " and ", FormatBytes(total_),
          " in all, and its --tensor-memory allows ", FormatBytes(limit_ / 2),
          " for one job and ", FormatBytes(limit_), " in all"));
    }
    by_job_[job] += bytes;
    total_ += bytes;
    return absl::OkStatus();
  }

  void Return(const std::string& job, int64_t bytes) {
    absl::MutexLock lock(&mutex_);
    total_ -= bytes;
    if ((by_job_[job] -= bytes) == 0) by_job_.erase(job);
  }

 private:
  const int64_t limit_;
  absl::Mutex mutex_;
  int64_t total_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<std::string, int64_t> by_job_ ABSL_GUARDED_BY(mutex_);
};

MemoryBudget::MemoryBudget(int64_t limit)
    : account_(std::make_shared<Account>(limit)) {}

absl::StatusOr<std::shared_ptr<void>> MemoryBudget::Charge(
    const std::string& job, int64_t bytes) const {
  MUSTER_RETURN_IF_ERROR(account_->Take(job, bytes + kOverhead));
  return std::shared_ptr<void>(account_.get(),
                               [account = account_, job, bytes](void*) {
                                 account->Return(job, bytes + kOverhead);
                               });
}

absl::StatusOr<std::shared_ptr<std::byte>> MemoryBudget::Allocate(
    const std::string& job, int64_t bytes) const {
  MUSTER_ASSIGN_OR_RETURN(std::shared_ptr<void> charge, Charge(job, bytes));
  std::shared_ptr<std::byte> memory(
      static_cast<std::byte*>(std::calloc(bytes + 1, 1)),
      [charge = std::move(charge), bytes](std::byte* data) {
        std::shared_ptr<void> doomed(data, std::free);
        if (bytes > kMaxQuickFreeBytes) DropInBackground(std::move(doomed));
      });

  if (memory == nullptr)
    return SystemError("cannot allocate ", FormatBytes(bytes));
  return memory;
}

}  // namespace muster
