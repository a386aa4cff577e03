#ifndef MUSTER_CORE_BASE_SECRET_H_
#define MUSTER_CORE_BASE_SECRET_H_

#include <string>

#include "absl/strings/string_view.h"

namespace muster {

// What a scoped token starts with, and no shared one.
inline constexpr char kScopedTokenPrefix[] = "muster1.";

// 128 random bits in hexadecimal, fit to be a secret.
std::string RandomId();

// Compares in a time that does not tell where the two differ.
bool SecretsEqual(absl::string_view a, absl::string_view b);

}  // namespace muster

#endif  // MUSTER_CORE_BASE_SECRET_H_
