#ifndef MUSTER_CLIENT_CPP_COMMON_ENVIRONMENT_H_
#define MUSTER_CLIENT_CPP_COMMON_ENVIRONMENT_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "muster/tls_files.h"

namespace muster {

// `given`, or if that is empty the variable. If neither is set, the error names
// `what` and the variable.
absl::StatusOr<std::string> GivenOrEnv(const std::string& given,
                                       const char* variable,
                                       absl::string_view what);
absl::StatusOr<int> GivenOrEnv(std::optional<int> given, const char* variable,
                               absl::string_view what);

// Whether `given` is true, or the variable is such as "1", "true" or "yes".
absl::StatusOr<bool> GivenOrEnv(bool given, const char* variable);

// `given`, with what it lacks from MUSTER_TLS_CA, _CERT and _KEY, and checked.
absl::StatusOr<TlsFiles> TlsOrEnv(const TlsFiles& given);

// `given`, or MUSTER_TOKEN, or none.
absl::StatusOr<std::string> TokenOrEnv(const std::string& given);

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COMMON_ENVIRONMENT_H_
