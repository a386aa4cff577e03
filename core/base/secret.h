#ifndef MUSTER_CORE_BASE_SECRET_H_
#define MUSTER_CORE_BASE_SECRET_H_

#include <string>

#include "absl/strings/string_view.h"

namespace muster {

// The prefix of every scoped token. A shared token never starts with it.
inline constexpr char kScopedTokenPrefix[] = "muster1.";

// 128 random bits in hexadecimal, suitable for use as a secret.
std::string RandomId();

// Compares in constant time, so that timing does not reveal where the two
// strings differ.
bool SecretsEqual(absl::string_view a, absl::string_view b);

}  // namespace muster

#endif  // MUSTER_CORE_BASE_SECRET_H_
