#ifndef MUSTER_SERVER_SERVING_GATE_H_
#define MUSTER_SERVER_SERVING_GATE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/net.h"
#include "core/base/tls_context.h"

namespace muster {

// What a call does, and so which tokens may make it. The shared token and an
// administrator's may make any.
enum class Need {
  // Reads what belongs to no job: any token.
  kCatalog,
  // Reads a job, or with none named all jobs: the job's token, or a reader's.
  kRead,
  // Changes a job or takes part in it: the job's token.
  kWrite,
  // Serves all jobs as a worker: the workers' token.
  kServe,
};

// What a token grants.
class Pass {
 public:
  absl::Status Allows(Need need, absl::string_view job = "") const;

  // The one job that it is limited to, if any.
  const std::string& job() const { return job_; }

 private:
  friend class Gate;

  bool reads_ = true;
  bool writes_ = true;
  bool serves_ = true;
  std::string job_;
};

// The one place that decides who gets in: by gRPC, by HTTP or by the worker's
// socket. Cheap to copy. Thread-safe.
class Gate {
 public:
  struct Options {
    // Any token of the cluster. With none, no call needs one.
    std::string token;
    // All three files, or none.
    TlsFiles tls;
    // Whether clients must show a certificate.
    bool mutual_tls = false;
    // Allows listening beyond loopback with neither.
    bool insecure = false;
  };

  // One that lets everyone in.
  Gate() = default;
  static absl::StatusOr<Gate> Make(Options options);

  // Fails with UNAUTHENTICATED.
  absl::StatusOr<Pass> Identify(absl::string_view token) const;
  // Or with PERMISSION_DENIED.
  absl::Status Admit(absl::string_view token, Need need,
                     absl::string_view job = "") const;

  // Fails if listening there would open the server to other hosts by mistake.
  absl::Status MayListenOn(const HostPort& address) const;

  // The public key of the tokens that it takes. Empty if it needs none.
  std::string issuer() const;

  // For calling other servers of the cluster.
  const std::string& token() const { return options_.token; }
  const TlsFiles& tls_files() const { return options_.tls; }
  // Null without TLS.
  const std::shared_ptr<TlsContext>& tls() const { return tls_; }
  bool mutual_tls() const { return options_.mutual_tls; }

 private:
  class Checker;

  Options options_;
  std::shared_ptr<TlsContext> tls_;
  std::shared_ptr<Checker> checker_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_SERVING_GATE_H_
