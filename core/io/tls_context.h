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

// OpenSSL's settings for connections that gRPC does not make. A certificate of
// the other side must be from the CA, and its name is not checked: workers and
// replicas call each other by addresses that no certificate foresees.
// Thread-safe.
class TlsContext {
 public:
  static absl::StatusOr<std::shared_ptr<TlsContext>> Load(
      const TlsFiles& files);

  // For a new connection. The files are read again at most once a second, and
  // while they are unfit, as amid a rotation, the last fit ones serve.
  std::shared_ptr<ssl_ctx_st> Current();

  // Fails unless the certificate, which there must be, allows both uses.
  absl::Status CheckServesBothSides();

  // A DNS name or IP address for which the certificate is valid. Empty if it
  // lists none.
  std::string AnyOwnName();

  // Gives the files to a context that a library has made.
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

// The reason for OpenSSL's failure on this thread. Clears its errors.
std::string TakeTlsError();

}  // namespace muster

#endif  // MUSTER_CORE_IO_TLS_CONTEXT_H_
