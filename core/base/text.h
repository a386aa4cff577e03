#ifndef MUSTER_CORE_BASE_TEXT_H_
#define MUSTER_CORE_BASE_TEXT_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"

namespace muster {

inline constexpr size_t kMaxNameBytes = 256;

bool IsUtf8(absl::string_view text);

// Fails unless `name` is 1 to kMaxNameBytes bytes of UTF-8 without control
// characters. The error message refers to the name as `field`.
absl::Status CheckName(absl::string_view field, absl::string_view name);

// Converts untrusted bytes to UTF-8 that is safe in a proto, a log line or a
// terminal. Control characters and invalid bytes are escaped, and the result is
// truncated at about `limit` bytes.
std::string Printable(absl::string_view text, size_t limit = 1024);

// Printable, in double quotes.
std::string Quoted(absl::string_view text);

// "rank 2" or "ranks 0-3, 7". A long list ends in "and 12 more".
std::string FormatRanks(absl::Span<const int> ascending);

// "8 B", "64 KiB", "1.5 GiB".
std::string FormatBytes(int64_t bytes);

// Formats a duration with about three digits: "1.25s", "17.3us".
std::string FormatElapsed(absl::Duration duration);

}  // namespace muster

#endif  // MUSTER_CORE_BASE_TEXT_H_
