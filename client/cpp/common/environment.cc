#include "client/cpp/common/environment.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "core/base/process.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {

absl::StatusOr<std::string> GivenOrEnv(const std::string& given,
                                       const char* variable,
                                       absl::string_view what) {
  std::string value = given.empty() ? GetEnv(variable) : given;
  if (value.empty())
    return Invalid("no ", what, " is given, and ", variable,
                   " is not set; `muster run` sets it");
  return value;
}

absl::StatusOr<int> GivenOrEnv(std::optional<int> given, const char* variable,
                               absl::string_view what) {
  if (given.has_value()) return *given;
  MUSTER_ASSIGN_OR_RETURN(const std::string text,
                          GivenOrEnv(std::string(), variable, what));
  int value = 0;
  if (!absl::SimpleAtoi(text, &value))
    return Invalid(variable, " is ", Quoted(text), ", which is not a number");
  return value;
}

absl::StatusOr<bool> GivenOrEnv(bool given, const char* variable) {
  const std::string text(absl::StripAsciiWhitespace(GetEnv(variable)));
  bool on = false;
  if (!text.empty() && !absl::SimpleAtob(text, &on))
    return Invalid(variable, " is ", Quoted(text), "; it must be 1 or 0");
  return given || on;
}

absl::StatusOr<TlsFiles> TlsOrEnv(const TlsFiles& given) {
  TlsFiles files = given.OrEnv();
  MUSTER_RETURN_IF_ERROR(files.Check());
  return files;
}

absl::StatusOr<std::string> TokenOrEnv(const std::string& given) {
  // A token that was read from a file often ends in a newline.
  std::string token = given.empty() ? GetEnv("MUSTER_TOKEN") : given;
  absl::StripAsciiWhitespace(&token);
  if (token.size() > 1024 ||
      !std::all_of(token.begin(), token.end(), absl::ascii_isprint)) {
    return Invalid(
        "the token must be at most 1,024 printable ASCII characters");
  }
  return token;
}

}  // namespace muster
