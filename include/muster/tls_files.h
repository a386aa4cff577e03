#ifndef MUSTER_TLS_FILES_H_
#define MUSTER_TLS_FILES_H_

#include <string>

#include "absl/status/status.h"

namespace muster {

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
  // MUSTER_TLS_SERVER_NAME: the name that a server's certificate must have, if
  // that is not the name by which the server is called.
  std::string server_name;
};

}  // namespace muster

#endif  // MUSTER_TLS_FILES_H_
