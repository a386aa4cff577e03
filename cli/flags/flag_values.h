#ifndef MUSTER_CLI_FLAGS_FLAG_VALUES_H_
#define MUSTER_CLI_FLAGS_FLAG_VALUES_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// Parses sizes and paths in the forms that people type on a command line.
namespace muster {

// Accepts "4096", "64k", "25 MB" and "1.5GiB". All units are powers of 1024.
absl::StatusOr<int64_t> ParseSize(absl::string_view text);

// Replaces a leading "~" or "~user" with the home folder. This is needed
// because a shell does not expand "--data=~/x".
absl::StatusOr<std::string> ExpandHome(const std::string& path);

}  // namespace muster

#endif  // MUSTER_CLI_FLAGS_FLAG_VALUES_H_
