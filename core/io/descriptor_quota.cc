#include "core/io/descriptor_quota.h"

#include <sys/resource.h>

#include <algorithm>
#include <climits>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "core/base/text.h"

namespace muster {
namespace {

// Reserved for the worker's own listeners, event loops and files.
constexpr int64_t kOwnDescriptors = 32;

// How far a job may exceed its earlier peak after other jobs have reduced its
// share. This lets it still re-form its groups and open connections.
constexpr int64_t kMaxHeadroom = 64;

struct JobHolding {
  int64_t held = 0;
  // The most descriptors that the job has held while within its share.
  int64_t peak = 0;
};

struct Holdings {
  absl::Mutex mutex;
  std::map<std::string, JobHolding> of_job ABSL_GUARDED_BY(mutex);
  int64_t total ABSL_GUARDED_BY(mutex) = 0;
};

}  // namespace

absl::StatusOr<DescriptorShare> TakeDescriptors(const std::string& job,
                                                int count) {
  // The counts are global, because a process has one table of descriptors.
  static auto* const holdings = new Holdings;
  const int64_t limit = DescriptorLimit();
  absl::MutexLock lock(&holdings->mutex);
  const auto entry = holdings->of_job.try_emplace(job).first;
  const int64_t of_others = holdings->total - entry->second.held;
  const int64_t left =
      std::max<int64_t>(limit - kOwnDescriptors - of_others, 0);
  const int64_t share = left * 3 / 4;
  int64_t& peak = entry->second.peak;
  // A job must not fail because other jobs have taken descriptors since its
  // peak.
  const int64_t allowed =
      share >= peak ? share
                    : std::min(left, peak + std::min(peak / 8, kMaxHeadroom));
  if (entry->second.held + count > allowed) {
    if (entry->second.held == 0) holdings->of_job.erase(entry);
    return absl::ResourceExhaustedError(absl::StrCat(
        "job ", Quoted(job), " would hold more than ", allowed,
        " file descriptors, which is its share of the worker's limit of ",
        limit,
        "; join fewer groups at a time, or raise the worker's `ulimit -n`"));
  }
  entry->second.held += count;
  if (entry->second.held <= share) peak = std::max(peak, entry->second.held);
  holdings->total += count;
  return DescriptorShare(holdings, [entry, count](Holdings* all) {
    absl::MutexLock lock(&all->mutex);
    all->total -= count;
    if ((entry->second.held -= count) == 0) all->of_job.erase(entry);
  });
}

int64_t DescriptorLimit() {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  return static_cast<int64_t>(std::min<rlim_t>(files.rlim_cur, INT_MAX));
}

void RaiseDescriptorLimit() {
  rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace muster
