#ifndef MUSTER_TLS_FILES_H_
#define MUSTER_TLS_FILES_H_

#include <string>

#include "absl/status/status.h"

namespace muster {

// The TLS settings of a client or a server, mainly the paths of PEM files. The
// files are read again when they change.
struct TlsFiles {
  // Returns a copy in which each empty field is read from its environment
  // variable.
  TlsFiles OrEnv() const;

  // Checks that the files can be used together. The error names the file at
  // fault.
  absl::Status Check() const;

  // Returns whether TLS is enabled.
  bool on() const { return !ca.empty(); }

  // MUSTER_TLS_CA: the certificate authorities, one of which must have signed
  // the other side's certificate.
  std::string ca;
  // MUSTER_TLS_CERT and MUSTER_TLS_KEY: this side's certificate chain and
  // private key.
  std::string cert;
  std::string key;
  // MUSTER_TLS_SERVER_NAME: the name that a server's certificate must have, if
  // it differs from the host name in the server's address.
  std::string server_name;
};

}  // namespace muster

#endif  // MUSTER_TLS_FILES_H_
