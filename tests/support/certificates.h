#ifndef MUSTER_TESTS_SUPPORT_CERTIFICATES_H_
#define MUSTER_TESTS_SUPPORT_CERTIFICATES_H_

#include <string>

#include "muster/tls_files.h"
#include "tests/support/process.h"

namespace muster {

// A certificate authority for tests. It uses the openssl command.
class Authority {
 public:
  Authority();

  // Issues a certificate that both servers and clients can use. Returns it with
  // its key and the authority's certificate. `more` holds extra arguments for
  // `openssl req`.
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
