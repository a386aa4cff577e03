#include "core/base/text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/status.h"
#include "google/protobuf/stubs/common.h"
#include "google/protobuf/stubs/stringpiece.h"

namespace muster {

bool IsUtf8(absl::string_view text) {
  return google::protobuf::internal::IsStructurallyValidUTF8(
      text.data(), static_cast<int>(text.size()));
}

absl::Status CheckName(absl::string_view field, absl::string_view name) {
  if (name.empty()) return Invalid(field, " is empty");
  if (name.size() > kMaxNameBytes) {
    return Invalid(field, " has ", name.size(), " bytes; the limit is ",
                   kMaxNameBytes);
  }
  if (!IsUtf8(name) ||
      std::any_of(name.begin(), name.end(), absl::ascii_iscntrl)) {
    return Invalid(field, " ", Quoted(name),
                   " must be UTF-8 without control characters");
  }
  return absl::OkStatus();
}

std::string Printable(absl::string_view text, size_t limit) {
  std::string result;
  while (!text.empty() && result.size() < limit) {
    const auto lead = static_cast<unsigned char>(text[0]);
    const size_t length = lead < 0xc0   ? 1
                          : lead < 0xe0 ? 2
                          : lead < 0xf0 ? 3
                                        : 4;
    const absl::string_view character = text.substr(0, length);
    const bool control =
        absl::ascii_iscntrl(lead) || (lead == 0xc2 && character < "\xc2\xa0");
    if (control || !IsUtf8(character)) {
      absl::StrAppendFormat(&result, "\\x%02x", lead);
      text.remove_prefix(1);
    } else {
      absl::StrAppend(&result, character);
      text.remove_prefix(length);
    }
  }
  if (!text.empty()) result += "...";
  return result;
}

std::string Quoted(absl::string_view text) {
  return absl::StrCat("\"", Printable(text, kMaxNameBytes), "\"");
}

std::string FormatRanks(absl::Span<const int> ascending) {
  constexpr int kMaxRuns = 16;
  std::string result = ascending.size() == 1 ? "rank " : "ranks ";
  size_t first = 0;
  for (int runs = 0; first < ascending.size() && runs < kMaxRuns; ++runs) {
    size_t last = first;
    while (last + 1 < ascending.size() &&
           ascending[last + 1] - 1 == ascending[last])
      ++last;
    absl::StrAppend(&result, runs == 0 ? "" : ", ", ascending[first]);
    if (last > first) absl::StrAppend(&result, "-", ascending[last]);
    first = last + 1;
  }
  if (first < ascending.size())
    absl::StrAppend(&result, " and ", ascending.size() - first, " more");
  return result;
}

std::string FormatBytes(int64_t bytes) {
  auto value = static_cast<double>(bytes);
  for (const char* unit : {"B", "KiB", "MiB", "GiB"}) {
    if (value < 1024) return absl::StrFormat("%.4g %s", value, unit);
    value /= 1024;
  }
  return absl::StrFormat("%.4g TiB", value);
}

std::string FormatElapsed(absl::Duration duration) {
  absl::Duration unit = absl::Nanoseconds(1);
  while (unit < absl::Seconds(1) && absl::AbsDuration(duration) >= unit * 1000)
    unit *= 10;
  return absl::FormatDuration(absl::Trunc(duration, unit));
}

}  // namespace muster
