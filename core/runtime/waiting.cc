#include "core/runtime/waiting.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "core/base/clock.h"

namespace muster {

// On a busy virtual machine, waking a core can take hundreds of microseconds.
// If polling ended sooner than that, each side would go to sleep while it waits
// for the other to wake up, and every later exchange would be slow too.
constexpr absl::Duration kSpinTime = absl::Milliseconds(1);

void FutexWait(std::atomic<uint32_t>& word, uint32_t seen,
               absl::Time deadline) {
  const timespec timeout = absl::ToTimespec(
      std::clamp(deadline - Now(), absl::ZeroDuration(), absl::Hours(1)));
  syscall(SYS_futex, &word, FUTEX_WAIT, seen, &timeout, nullptr, 0);
}

void FutexWakeAll(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

bool Spinner::Spin() {
  const absl::Time now = Now();
  if (until_ == absl::InfinitePast()) until_ = now + kSpinTime;
  if (now >= until_) return false;
  sched_yield();
  return true;
}

}  // namespace muster
