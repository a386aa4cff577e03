#include "client/cpp/common/launcher_note.h"

#include <fcntl.h>

#include <cstddef>
#include <filesystem>
#include <tuple>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/process.h"
#include "core/io/fd.h"

namespace muster {

namespace {

void WriteNote(size_t field, const void* data, size_t size) {
  const std::string variable = GetEnv(LauncherNote::kVariable);
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(variable, absl::MaxSplits(':', 1));
  int64_t offset = 0;
  if (!absl::SimpleAtoi(parts.first, &offset)) return;
  // If the launcher is gone, the path may name another process's file.
  std::error_code error;
  const std::string target = std::filesystem::read_symlink(parts.second, error);
  if (!target.starts_with(std::string("/memfd:") + LauncherNote::kFileName))
    return;
  const Fd file(open(parts.second.c_str(), O_WRONLY | O_CLOEXEC));
  std::ignore =
      pwrite(file.get(), data, size, offset + static_cast<int64_t>(field));
}

}  // namespace

void TellLauncherSeat(absl::string_view seat) {
  LauncherNote note;
  seat.copy(note.seat, sizeof(note.seat) - 1);
  WriteNote(offsetof(LauncherNote, seat), note.seat, sizeof(note.seat));
}

void TellLauncherNotToRestart() {
  const uint8_t yes = 1;
  WriteNote(offsetof(LauncherNote, is_final), &yes, sizeof(yes));
}

}  // namespace muster
