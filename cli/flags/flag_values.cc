#include "cli/flags/flag_values.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "core/base/process.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {

absl::StatusOr<int64_t> ParseSize(absl::string_view text) {
  const absl::string_view size = absl::StripAsciiWhitespace(text);
  const absl::string_view digits =
      size.substr(0, size.find_first_not_of("0123456789."));
  const std::string unit = absl::AsciiStrToLower(
      absl::StripAsciiWhitespace(size.substr(digits.size())));
  const absl::string_view suffix = absl::ClippedSubstr(unit, 1);
  size_t power = 0;
  if (!unit.empty() && unit != "b")
    power = absl::string_view("kmgtpe").find(unit[0]) + 1;
  const bool unit_is_known = power == 0 ? unit.empty() || unit == "b"
                                        : suffix.empty() || suffix == "b" ||
                                              suffix == "i" || suffix == "ib";
  double number = 0;
  if (!unit_is_known || !absl::SimpleAtod(digits, &number) ||
      (power == 0 && number != std::floor(number)))
    return Invalid(Quoted(text),
                   " is not a size such as 4096, 64KiB or 1.5GiB");
  const double bytes =
      std::ceil(std::ldexp(number, 10 * static_cast<int>(power)));
  if (bytes >= 0x1p63) return Invalid(Quoted(text), " is too large a size");
  return static_cast<int64_t>(bytes);
}

absl::StatusOr<std::string> ExpandHome(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const size_t slash = std::min(path.find('/'), path.size());
  const std::string user = path.substr(1, slash - 1);
  std::string home = user.empty() ? GetEnv("HOME") : "";
  if (home.empty()) {
    const passwd* entry =
        user.empty() ? getpwuid(getuid()) : getpwnam(user.c_str());
    if (entry == nullptr)
      return Invalid("cannot find the home folder that ", Quoted(path),
                     " starts with; give the full path");
    home = entry->pw_dir;
  }
  return home + path.substr(slash);
}

}  // namespace muster
