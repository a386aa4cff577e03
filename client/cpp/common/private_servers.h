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
  // The processes of one user on one host that give the same key get the same
  // servers, with the options of the first to ask. By default the job's name.
  std::string key;
  // The `muster` command. By default the one that was installed with this
  // library, or else the one on the PATH.
  std::string program;
  int workers = 1;
  // The workers are named this, followed by "-0", "-1" and so on.
  std::string worker_name = "worker";
  // "HOST:PORT,..." of the job's coordinator, if that runs already.
  std::string coordinator;
  // Without one, the servers serve only this user and root.
  std::string token;
  // Whether other hosts must reach the servers. That needs a token.
  bool other_hosts = false;
  // Where the coordinator is to serve its dashboard, if anywhere.
  std::string http;
  // By default from MUSTER_TLS_*. `server_name` counts only for a coordinator
  // that runs already.
  TlsFiles tls;
};

// A hold on a coordinator and workers that serve one job. They belong to a
// supervisor, `muster private-servers`, which is no child of the caller and
// ignores the signals with which schedulers warn a job. It stops the servers
// once every hold has been destroyed or its process has ended. A forked child
// does not inherit a hold.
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

  // Starts the servers unless they run already, and waits until they listen.
  static absl::StatusOr<std::unique_ptr<PrivateServers>> Start(
      PrivateServerOptions options);

  // Finds this user's job of that name on this host, or the only one if `job`
  // is empty. That does not keep the servers running.
  static absl::StatusOr<Settings> Find(const std::string& job);

  const Settings& settings() const { return settings_; }

  // Gives up the hold. If that was the last, waits a few seconds at most for
  // the servers to end.
  void ReleaseAndWait() const;

 private:
  PrivateServers(std::unique_ptr<ParentOnlySocket> socket, Settings settings)
      : socket_(std::move(socket)), settings_(std::move(settings)) {}

  const std::unique_ptr<ParentOnlySocket> socket_;
  const Settings settings_;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COMMON_PRIVATE_SERVERS_H_
