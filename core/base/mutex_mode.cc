#include "absl/synchronization/mutex.h"

namespace muster {
namespace {

// Debian's Abseil is a debug build, in which every lock of every absl::Mutex
// also takes one global spin lock to search for cycles. This gives a program
// what a release build of Abseil would.
const bool release_mode =
    (absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore), true);

}  // namespace
}  // namespace muster
