#include "absl/synchronization/mutex.h"

namespace muster {
namespace {

// Debian's Abseil is a debug build, in which locking any absl::Mutex also takes
// a global spin lock for deadlock detection. This file turns the detection off,
// as in a release build of Abseil.
const bool release_mode =
    (absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore), true);

}  // namespace
}  // namespace muster
