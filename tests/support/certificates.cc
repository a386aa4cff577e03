#include "tests/support/certificates.h"

#include <utility>

#include "gtest/gtest.h"

namespace muster {
namespace {

void MakeCertificate(const std::string& stem, const Arguments& more) {
  Arguments command = {"/usr/bin/openssl",
                       "req",
                       "-x509",
                       "-newkey",
                       "ec",
                       "-pkeyopt",
                       "ec_paramgen_curve:P-256",
                       "-noenc",
                       "-keyout",
                       stem + ".key",
                       "-out",
                       stem + ".crt"};
  command.insert(command.end(), more.begin(), more.end());
  const Outcome outcome = Execute(command);
  EXPECT_EQ(outcome.code, 0) << outcome.err;
}

}  // namespace

Authority::Authority() {
  MakeCertificate(folder_ / "ca", {"-subj", "/CN=test authority"});
}

TlsFiles Authority::Issue(const std::string& names, Arguments more) {
  const std::string stem = folder_ / std::to_string(++issued_);
  more.insert(more.end(),
              {"-subj", "/CN=test", "-CA", certificate(), "-CAkey",
               folder_ / "ca.key", "-addext", "subjectAltName=" + names,
               "-addext", "basicConstraints=CA:FALSE"});
  MakeCertificate(stem, more);
  return {certificate(), stem + ".crt", stem + ".key"};
}

TlsFiles Authority::IssueExpired() {
  TlsFiles files = Issue();
  const std::string valid = std::exchange(files.cert, files.cert + ".old");
  const Outcome outcome =
      Execute({"/usr/bin/openssl", "x509", "-in", valid, "-key", files.key,
               "-days", "-1", "-out", files.cert});
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  return files;
}

Variables VariablesOf(const TlsFiles& files) {
  return {{"MUSTER_TLS_CA", files.ca},
          {"MUSTER_TLS_CERT", files.cert},
          {"MUSTER_TLS_KEY", files.key}};
}

}  // namespace muster
