#include "rpc/credentials.h"

#include <map>
#include <tuple>

#include "absl/synchronization/mutex.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/security/server_credentials.h"

namespace muster {
namespace {

namespace tls = grpc::experimental;

// Returns the watcher that reloads `files`. Watchers are shared, because each
// has its own thread.
std::shared_ptr<tls::CertificateProviderInterface> WatcherOf(
    const TlsFiles& files) {
  static absl::Mutex mutex(absl::kConstInit);
  static auto* const watchers =
      new std::map<std::tuple<std::string, std::string, std::string>,
                   std::shared_ptr<tls::CertificateProviderInterface>>;
  absl::MutexLock lock(&mutex);
  auto& watcher = (*watchers)[{files.ca, files.cert, files.key}];
  if (watcher == nullptr)
    watcher = std::make_shared<tls::FileWatcherCertificateProvider>(
        files.key, files.cert, files.ca, /*refresh_interval_sec=*/1);
  return watcher;
}

}  // namespace

std::shared_ptr<grpc::ChannelCredentials> ChannelCredentialsOf(
    const TlsFiles& files, bool checks_name) {
  // This call also initializes gRPC, which the code below requires.
  auto plain = grpc::InsecureChannelCredentials();
  if (!files.on()) return plain;
  tls::TlsChannelCredentialsOptions options;
  options.set_certificate_provider(WatcherOf(files));
  options.watch_root_certs();
  if (!files.cert.empty()) options.watch_identity_key_cert_pairs();
  options.set_check_call_host(false);
  if (checks_name) {
    options.set_certificate_verifier(
        std::make_shared<tls::HostNameCertificateVerifier>());
  } else {
    options.set_certificate_verifier(
        std::make_shared<tls::NoOpCertificateVerifier>());
  }
  return tls::TlsCredentials(options);
}

std::shared_ptr<grpc::ServerCredentials> ServerCredentialsOf(
    const TlsFiles& files, bool mutual) {
  auto plain = grpc::InsecureServerCredentials();
  if (!files.on()) return plain;
  tls::TlsServerCredentialsOptions options(WatcherOf(files));
  options.watch_identity_key_cert_pairs();
  if (mutual) {
    options.watch_root_certs();
    options.set_cert_request_type(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(options);
}

}  // namespace muster
