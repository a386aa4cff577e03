#ifndef MUSTER_CORE_IO_TLS_CONTEXT_H_
#define MUSTER_CORE_IO_TLS_CONTEXT_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "muster/tls_files.h"

struct ssl_ctx_st;

namespace muster {

// The OpenSSL configuration for connections that do not use gRPC. The other
// side's certificate must be signed by the CA, but its name is not checked,
// because workers and replicas connect to addresses that are not known when
// certificates are issued. Thread-safe.
class TlsContext {
 public:
  static absl::StatusOr<std::shared_ptr<TlsContext>> Load(
      const TlsFiles& files);

  // Returns the context to use for a new connection. It reloads the files at
  // most once a second. While they are invalid, for example during a rotation,
  // it keeps using the last valid ones.
  std::shared_ptr<ssl_ctx_st> Current();

  // Fails unless the certificate allows both server and client authentication.
  // Requires that a certificate is configured.
  absl::Status CheckServesBothSides();

  // A DNS name or IP address for which the certificate is valid. Empty if it
  // lists none.
  std::string AnyOwnName();

  // Loads the files and settings into a context that another library created.
  absl::Status Configure(ssl_ctx_st* context) const;

  const TlsFiles& files() const { return files_; }

 private:
  explicit TlsContext(TlsFiles files) : files_(std::move(files)) {}

  absl::StatusOr<std::shared_ptr<ssl_ctx_st>> Read() const;

  const TlsFiles files_;
  absl::Mutex mutex_;
  std::shared_ptr<ssl_ctx_st> current_ ABSL_GUARDED_BY(mutex_);
  absl::Time read_at_ ABSL_GUARDED_BY(mutex_);
  absl::Status trouble_ ABSL_GUARDED_BY(mutex_);
};

// Returns the reason for the last OpenSSL failure on this thread, and clears
// the thread's OpenSSL errors.
std::string TakeTlsError();

}  // namespace muster

#endif  // MUSTER_CORE_IO_TLS_CONTEXT_H_
