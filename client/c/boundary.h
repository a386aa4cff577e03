#ifndef MUSTER_CLIENT_C_BOUNDARY_H_
#define MUSTER_CLIENT_C_BOUNDARY_H_

#include <algorithm>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "core/base/status.h"
#include "muster/internal/guarded.h"
#include "muster/muster.h"
#include "muster/work.h"

// Types and helpers that all functions of the C ABI share.

// NOLINTBEGIN(readability-identifier-naming)
struct muster_error {
  absl::StatusCode code;
  std::string message;
  std::vector<int32_t> at_fault;
};

struct muster_work {
  muster::Work work;
  // The outputs that muster_work_result() has returned. They are set only once.
  absl::Mutex mutex;
  std::optional<muster::TensorList> tensors;
  std::vector<muster_tensor> outputs;
};
// NOLINTEND(readability-identifier-naming)

namespace muster {

inline muster_error* ToError(const absl::Status& status) {
  return status.ok()
             ? nullptr
             : new muster_error{status.code(), std::string(status.message()),
                                AtFault(status)};
}

// Calls `function`, and converts its status or exception into an error. No
// exception may reach a caller in C.
template <typename Function>
muster_error* Attempt(Function function) {
  return ToError(Guarded("the C interface", function));
}

inline std::string Text(const char* text) {
  return text == nullptr ? "" : text;
}

// For the timeout of a wait, where a negative number means no limit.
inline absl::Duration WaitLimit(int64_t nanoseconds) {
  return nanoseconds < 0 ? absl::InfiniteDuration()
                         : absl::Nanoseconds(nanoseconds);
}

// Returns a function that reads the cancellation flag, or null if the caller
// gave no flag.
inline std::function<bool()> WatchFlag(const volatile int64_t* cancelled) {
  if (cancelled == nullptr) return nullptr;
  return
      [cancelled] { return __atomic_load_n(cancelled, __ATOMIC_RELAXED) != 0; };
}

// Copies a struct from a caller that may have been built against any release.
// Fields that this release does not know must be zero. Fields that an older
// caller does not know are set to zero. `first_size` is the size that the
// struct had when it was introduced.
template <typename Struct>
absl::StatusOr<Struct> ReadSized(const Struct* given,
                                 int64_t first_size = sizeof(Struct)) {
  constexpr auto kKnown = static_cast<int64_t>(sizeof(Struct));
  if (given == nullptr || given->struct_size < first_size ||
      given->struct_size > 4096)
    return Invalid("struct_size is not set to the size of the struct");
  const auto* bytes = reinterpret_cast<const char*>(given);
  const int64_t size = std::min(kKnown, given->struct_size);
  if (std::any_of(bytes + size, bytes + given->struct_size,
                  [](char byte) { return byte != 0; }))
    return Invalid(
        "the call sets a field of a later release, which this library does not "
        "know; upgrade libmuster or leave the field 0");
  Struct read = {};
  std::memcpy(&read, given, size);
  return read;
}

inline absl::Status CheckList(const char* field, const void* items,
                              int64_t count) {
  return count == 0 || (count > 0 && items != nullptr)
             ? absl::OkStatus()
             : Invalid(field, " is NULL or has a negative count");
}

}  // namespace muster

#endif  // MUSTER_CLIENT_C_BOUNDARY_H_
