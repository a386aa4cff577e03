#include "server/coordinator/state/rendezvous/generated_names.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/coordinator/state/rendezvous/group_table.h"

namespace muster {
namespace {

constexpr size_t kRandomIdDigits = 32;

bool IsDecimal(absl::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == text.npos;
}

// A decimal number may well be a date or a count that a user chose.
bool IsRandomHex(absl::string_view text, size_t digits) {
  return text.size() == digits && !IsDecimal(text) &&
         text.find_first_not_of("0123456789abcdef") == text.npos;
}

}  // namespace

bool IsGeneratedJobName(absl::string_view name) {
  if (absl::ConsumePrefix(&name, "run-")) return IsRandomHex(name, 10);
  if (absl::ConsumePrefix(&name, "torch-")) return IsRandomHex(name, 16);
  if (absl::ConsumePrefix(&name, "slurm-")) {
    const std::vector<absl::string_view> parts = absl::StrSplit(name, '.');
    return parts.size() == 2 && IsDecimal(parts[0]) &&
           (parts[1].empty() || IsDecimal(parts[1]));
  }
  // Open MPI's is "prterun-HOST-PID@NUMBER".
  return absl::StartsWith(name, "prterun-") &&
         IsDecimal(name.substr(name.rfind('@') + 1));
}

std::vector<std::string> LatestMeetings(GroupTable& groups,
                                        const std::string& job) {
  std::vector<std::string> ids;
  for (const char* name : {"init_process_group", "torchrun"}) {
    const GroupState* group =
        groups.Find(job, std::string(kMeetingPrefix) + name);
    if (group != nullptr && group->record().has_generation())
      ids.push_back(group->record().generation().id());
  }
  return ids;
}

absl::string_view PossibleMeetingOf(absl::string_view key) {
  const size_t slash = key.substr(0, kRandomIdDigits + 1).find('/');
  return key.substr(0, slash == key.npos ? 0 : slash);
}

}  // namespace muster
