#include "tests/support/certificates.h"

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

TlsFiles Authority::Issue(const std::string& names) {
  const std::string stem = folder_ / std::to_string(++issued_);
  MakeCertificate(stem,
                  {"-subj", "/CN=test", "-CA", certificate(), "-CAkey",
                   folder_ / "ca.key", "-addext", "subjectAltName=" + names,
                   "-addext", "basicConstraints=CA:FALSE"});
  return {certificate(), stem + ".crt", stem + ".key"};
}

Variables VariablesOf(const TlsFiles& files) {
  return {{"MUSTER_TLS_CA", files.ca},
          {"MUSTER_TLS_CERT", files.cert},
          {"MUSTER_TLS_KEY", files.key}};
}

}  // namespace muster
