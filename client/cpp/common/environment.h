#ifndef MUSTER_CLIENT_CPP_COMMON_ENVIRONMENT_H_
#define MUSTER_CLIENT_CPP_COMMON_ENVIRONMENT_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "muster/tls_files.h"

namespace muster {

// Returns `given`, or the environment variable if `given` is empty. If neither
// is set, the error names `what` and the variable.
absl::StatusOr<std::string> GivenOrEnv(const std::string& given,
                                       const char* variable,
                                       absl::string_view what);
absl::StatusOr<int> GivenOrEnv(std::optional<int> given, const char* variable,
                               absl::string_view what);

// Returns true if `given` is true, or if the variable has a value such as "1",
// "true" or "yes".
absl::StatusOr<bool> GivenOrEnv(bool given, const char* variable);

// Fills the empty fields of `given` from the MUSTER_TLS_* variables, and checks
// the result.
absl::StatusOr<TlsFiles> TlsOrEnv(const TlsFiles& given);

// Returns `given`, or MUSTER_TOKEN if `given` is empty. The result is empty if
// there is no token.
absl::StatusOr<std::string> TokenOrEnv(const std::string& given);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COMMON_ENVIRONMENT_H_
