#ifndef MUSTER_CLIENT_CPP_COMMON_LAUNCHER_NOTE_H_
#define MUSTER_CLIENT_CPP_COMMON_LAUNCHER_NOTE_H_

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace muster {

// What a process tells the `muster run` that has started it. The launcher has a
// file with one note for each process, and reads a note when its process exits.
struct LauncherNote {
  // The file is a memfd with this name.
  static constexpr char kFileName[] = "muster-launcher-notes";
  // The variable has the form "OFFSET:PATH".
  static constexpr char kVariable[] = "MUSTER_LAUNCHER_NOTE";

  // Nonzero if starting the process again would not help.
  uint8_t is_final = 0;
  // The process's place in an elastic group, in words. Padded with zeros.
  char seat[383] = {};
};

// These two do nothing unless `muster run` has started the process.
void TellLauncherSeat(absl::string_view seat);
void TellLauncherNotToRestart();

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COMMON_LAUNCHER_NOTE_H_
