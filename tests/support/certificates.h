#ifndef MUSTER_TESTS_SUPPORT_CERTIFICATES_H_
#define MUSTER_TESTS_SUPPORT_CERTIFICATES_H_

#include <string>

#include "muster/tls_files.h"
#include "tests/support/process.h"

namespace muster {

// A certificate authority, through the openssl command.
class Authority {
 public:
  Authority();

  // Its own certificate, and a new one with its key, for servers and clients.
  // `more` goes to `openssl req`.
  TlsFiles Issue(const std::string& names = "IP:127.0.0.1",
                 Arguments more = {});
  TlsFiles IssueExpired();

  std::string certificate() const { return folder_ / "ca.crt"; }

 private:
  TempFolder folder_;
  int issued_ = 0;
};

Variables VariablesOf(const TlsFiles& files);

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_CERTIFICATES_H_
