#ifndef MUSTER_CORE_BASE_TLS_FILES_H_
#define MUSTER_CORE_BASE_TLS_FILES_H_

#include <string>

#include "absl/status/status.h"

namespace muster {

inline constexpr const char* kTlsVariables[] = {
    "MUSTER_TLS_CA", "MUSTER_TLS_CERT", "MUSTER_TLS_KEY"};

// The paths of PEM files. They are read again when they change.
struct TlsFiles {
  // These, with each that is empty taken from its variable.
  TlsFiles OrEnv() const;

  // Fails, naming the file, unless they can be used together.
  absl::Status Check() const;

  // Whether to speak TLS.
  bool on() const { return !ca.empty(); }

  // MUSTER_TLS_CA: the authorities that the other side's certificate must be
  // from.
  std::string ca;
  // MUSTER_TLS_CERT and MUSTER_TLS_KEY: this side's chain and its key.
  std::string cert;
  std::string key;
};

}  // namespace muster

#endif  // MUSTER_CORE_BASE_TLS_FILES_H_
