#ifndef MUSTER_SERVER_SERVING_AUTHENTICATOR_H_
#define MUSTER_SERVER_SERVING_AUTHENTICATOR_H_

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/io/net.h"
#include "core/io/tls_context.h"

namespace grpc {
class ServerContextBase;
}  // namespace grpc

namespace muster {

// What a call does, and so which tokens may make it. The shared token and an
// administrator's may make any.
enum class RequiredAccess {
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
class Permissions {
 public:
  absl::Status Allows(RequiredAccess required,
                      absl::string_view job = "") const;

  // The one job that it is limited to, if any.
  const std::string& job() const { return job_; }

 private:
  friend class Authenticator;

  bool reads_ = true;
  bool writes_ = true;
  bool serves_ = true;
  std::string job_;
};

// The one place that decides who gets in: by gRPC, by HTTP or by the worker's
// socket. Cheap to copy. Thread-safe.
class Authenticator {
 public:
  struct Options {
    // Any token of the cluster. Without one, the server serves only the user
    // who started it, and root.
    std::string token;
    // All three files, or none.
    TlsFiles tls;
    // Whether clients must show a certificate.
    bool mutual_tls = false;
    // Without a token, lets everyone in, and allows listening beyond loopback.
    bool insecure = false;
  };

  // Finds the user who is calling. It is called only if that decides.
  using FindUser = absl::FunctionRef<absl::StatusOr<uid_t>()>;

  // A gate with the default options.
  Authenticator();
  static absl::StatusOr<Authenticator> Make(Options options);

  // Returns what the caller may do. Fails with UNAUTHENTICATED for a bad token,
  // and with PERMISSION_DENIED for another user of a server without a token.
  absl::StatusOr<Permissions> Identify(absl::string_view token,
                                       FindUser user) const;
  absl::StatusOr<Permissions> Identify(
      const grpc::ServerContextBase& call) const;

  // Also fails with PERMISSION_DENIED if the caller may not do what it needs.
  absl::Status Admit(const grpc::ServerContextBase& call,
                     RequiredAccess required, absl::string_view job = "") const;

  // Tells the gate and its copies where their gRPC server listens. gRPC does
  // not tell a call its own end of the connection.
  void SetRpcAddresses(std::vector<HostPort> addresses) const;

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
  struct RpcAddresses;

  absl::StatusOr<uid_t> UserOf(const grpc::ServerContextBase& call) const;

  Options options_;
  std::shared_ptr<TlsContext> tls_;
  std::shared_ptr<Checker> checker_;
  std::shared_ptr<RpcAddresses> rpc_addresses_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_SERVING_AUTHENTICATOR_H_
