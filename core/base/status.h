#ifndef MUSTER_CORE_BASE_STATUS_H_
#define MUSTER_CORE_BASE_STATUS_H_

#include <cerrno>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

// Returns from the enclosing function if `expression` is an error.
#define MUSTER_RETURN_IF_ERROR(expression)                              \
  do {                                                                  \
    if (absl::Status muster_status = (expression); !muster_status.ok()) \
      return muster_status;                                             \
  } while (false)

// Assigns the value of a StatusOr to `target`, or returns its error.
#define MUSTER_ASSIGN_OR_RETURN(target, expression)                         \
  MUSTER_ASSIGN_OR_RETURN_AS(MUSTER_PASTE(muster_result, __LINE__), target, \
                             expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define MUSTER_ASSIGN_OR_RETURN_AS(result, target, expression) \
  auto result = (expression);                                  \
  if (!result.ok()) return std::move(result).status();         \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define MUSTER_PASTE(a, b) MUSTER_PASTE_EXPANDED(a, b)
#define MUSTER_PASTE_EXPANDED(a, b) a##b

namespace muster {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Returns the error in `errno`. Its message starts with `attempt`, which
// describes the operation that failed.
template <typename... Parts>
absl::Status SystemError(const Parts&... attempt) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat(attempt...));
}

}  // namespace muster

#endif  // MUSTER_CORE_BASE_STATUS_H_
