#ifndef MUSTER_CLIENT_CPP_COMMON_PRIVATE_SERVERS_H_
#define MUSTER_CLIENT_CPP_COMMON_PRIVATE_SERVERS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/cpp/common/fork_guard.h"
#include "muster/tls_files.h"

namespace muster {

struct PrivateServerOptions {
  std::string job;
  // Processes of the same user on the same host share servers if they give the
  // same key. The servers use the options of the first process. The default key
  // is the job's name.
  std::string key;
  // The `muster` command. By default the one that was installed with this
  // library, or else the one on the PATH.
  std::string program;
  int workers = 1;
  // The workers are named this, followed by "-0", "-1" and so on.
  std::string worker_name = "worker";
  // "HOST:PORT,..." of the job's coordinator, if it is already running.
  std::string coordinator;
  // Without a token, the servers accept only this user and root.
  std::string token;
  // Whether other hosts must reach the servers. That needs a token.
  bool other_hosts = false;
  // The address of the coordinator's dashboard, or empty for no dashboard.
  std::string http;
  // Defaults to the MUSTER_TLS_* variables. `server_name` is used only for a
  // coordinator that is already running.
  TlsFiles tls;
};

// Starts a coordinator and workers that serve only one job, and keeps them
// running. Each object is one reference to the servers, called a hold.
//
// The servers belong to a supervisor process, `muster private-servers`. The
// supervisor is not a child of the caller, and ignores the signals with which
// schedulers warn a job. It stops the servers once every hold has been
// destroyed or its process has exited. A forked child does not inherit a hold.
class PrivateServers {
 public:
  struct Settings {
    std::string socket(int worker) const {
      return socket_prefix + std::to_string(worker);
    }

    std::string job;
    std::string coordinator;
    std::string socket_prefix;
    std::string token;
    TlsFiles tls;
    // The path of the servers' log.
    std::string log;
    // The dashboard's URL, if there is one.
    std::string dashboard;
  };

  // Starts the servers unless they are already running, and waits until they
  // listen.
  static absl::StatusOr<std::unique_ptr<PrivateServers>> Start(
      PrivateServerOptions options);

  // Finds the servers of this user's job with that name on this host. If `job`
  // is empty, there must be exactly one job. The result does not keep the
  // servers running.
  static absl::StatusOr<Settings> Find(const std::string& job);

  const Settings& settings() const { return settings_; }

  // Releases the hold. If it was the last one, waits up to a few seconds for
  // the servers to exit.
  void ReleaseAndWait() const;

 private:
  PrivateServers(std::unique_ptr<ParentOnlySocket> socket, Settings settings)
      : socket_(std::move(socket)), settings_(std::move(settings)) {}

  const std::unique_ptr<ParentOnlySocket> socket_;
  const Settings settings_;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COMMON_PRIVATE_SERVERS_H_
