#ifndef MUSTER_CORE_RUNTIME_WAITING_H_
#define MUSTER_CORE_RUNTIME_WAITING_H_

#include <atomic>
#include <cstdint>

#include "absl/time/time.h"

namespace muster {

// Sleeps while `word` holds `seen`, until `deadline` or a wake-up, which may be
// spurious. The word may lie in memory that another process shares.
void FutexWait(std::atomic<uint32_t>& word, uint32_t seen, absl::Time deadline);
void FutexWakeAll(std::atomic<uint32_t>& word);

// Bounds the time for which a waiter polls before it sleeps. Waking a sleeper
// costs more than a small collective does, so waiters poll first; and since
// the awaited process may need this very core, they yield as they do.
class Spinner {
 public:
  // Yields the core and returns true, or returns false if it is time to sleep.
  bool Spin();
  // Starts anew, after progress.
  void Reset() { until_ = absl::InfinitePast(); }

 private:
  absl::Time until_ = absl::InfinitePast();
};

}  // namespace muster

#endif  // MUSTER_CORE_RUNTIME_WAITING_H_
