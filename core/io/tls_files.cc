#include "muster/tls_files.h"

#include "core/base/process.h"
#include "core/base/status.h"
#include "core/io/tls_context.h"

namespace muster {

TlsFiles TlsFiles::OrEnv() const {
  return {ca.empty() ? GetEnv("MUSTER_TLS_CA") : ca,
          cert.empty() ? GetEnv("MUSTER_TLS_CERT") : cert,
          key.empty() ? GetEnv("MUSTER_TLS_KEY") : key,
          server_name.empty() ? GetEnv("MUSTER_TLS_SERVER_NAME") : server_name};
}

absl::Status TlsFiles::Check() const {
  if (cert.empty() != key.empty())
    return Invalid("TLS has a ", cert.empty() ? "key but no certificate"
                                              : "certificate but no key");
  if (!on() && !cert.empty())
    return Invalid(
        "TLS has a certificate, but no CA to verify the other side's "
        "certificate; set MUSTER_TLS_CA");
  return on() ? TlsContext::Load(*this).status() : absl::OkStatus();
}

}  // namespace muster
