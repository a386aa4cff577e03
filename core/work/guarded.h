#ifndef MUSTER_CORE_WORK_GUARDED_H_
#define MUSTER_CORE_WORK_GUARDED_H_

#include <exception>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "core/base/text.h"

namespace muster {

// Calls `function`, which returns a Status or a StatusOr, and turns anything
// that it throws into an error. `who` names it in the message.
template <typename Function>
auto Guarded(absl::string_view who, Function&& function)
    -> decltype(function()) {
  try {
    return std::forward<Function>(function)();
  } catch (const std::exception& error) {
    return absl::InternalError(
        absl::StrCat(who, " threw: ", Printable(error.what())));
  } catch (...) {
    return absl::InternalError(
        absl::StrCat(who, " threw something that is no std::exception"));
  }
}

}  // namespace muster

#endif  // MUSTER_CORE_WORK_GUARDED_H_
