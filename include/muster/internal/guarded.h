#ifndef MUSTER_INTERNAL_GUARDED_H_
#define MUSTER_INTERNAL_GUARDED_H_

#include <exception>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace muster {

// Converts an exception that `who` has thrown into a status. `error` is null if
// the exception is not a std::exception.
absl::Status ExceptionError(absl::string_view who, const std::exception* error);

// Calls `function`, which returns a Status or a StatusOr, and turns anything
// that it throws into an error. `who` names the function in the message.
template <typename Function>
auto Guarded(absl::string_view who, Function&& function)
    -> decltype(function()) {
  try {
    return std::forward<Function>(function)();
  } catch (const std::exception& error) {
    return ExceptionError(who, &error);
  } catch (...) {
    return ExceptionError(who, nullptr);
  }
}

}  // namespace muster

#endif  // MUSTER_INTERNAL_GUARDED_H_
