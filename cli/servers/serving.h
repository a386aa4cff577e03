#ifndef MUSTER_CLI_SERVERS_SERVING_H_
#define MUSTER_CLI_SERVERS_SERVING_H_

#include <csignal>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "cli/flags/etcd_flags.h"
#include "cli/flags/flags.h"
#include "cli/servers/lifeline.h"
#include "server/coordinator/coordinator.h"
#include "server/worker/worker.h"

// The flags and the startup code that `muster coordinator`, `muster worker` and
// `muster up` share.
namespace muster {

struct ServerFlags {
  void AddTo(Command command);

  TokenFlag token;
  TlsFiles tls;
  bool mutual_tls = false;
  bool insecure = false;
  std::string log_level = "info";
  std::string log_format = "text";
  std::string http;
  std::string lifeline;
  bool ignores_signals = false;
};

struct CoordinatorFlags {
  void AddTo(Command command);

  std::string listen = kDefaultCoordinator;
  std::string data;
  bool in_memory = false;
  Policy policy;
  std::optional<Command::Flag> keep_jobs;
  // `muster up` does not offer these flags.
  EtcdFlags etcd;
};

struct WorkerFlags {
  void AddTo(Command command);

  std::string socket;
  std::string peer_listen;
  std::string interface;
  std::string name;
  int64_t tensor_memory = 0;
  JobLimits job_limits;
  absl::Duration drain_time = WorkerOptions().drain_time;
  bool no_ledger = false;
};

// Runs the servers of one process. Each prints a line on standard output once
// it is listening.
class ServerProcess {
 public:
  // Sets up authentication, logging and signal handling. Must be called before
  // any thread is started.
  absl::Status Prepare(const ServerFlags& flags);
  // Creates the worker, without starting it. `listen` is the worker's gRPC
  // address. If `shares_port` is true, the worker uses the gRPC server of the
  // coordinator that is started next, and `listen` is that coordinator's
  // address.
  absl::Status MakeWorker(const WorkerFlags& flags, const std::string& listen,
                          bool shares_port);
  absl::Status StartCoordinator(const CoordinatorFlags& flags);
  absl::Status StartWorker(const std::string& coordinators);

  const Coordinator& coordinator() const { return *coordinator_; }
  // Serves until SIGINT or SIGTERM arrives or the lifeline is closed, and then
  // stops the servers.
  absl::StatusOr<int> Serve();

 private:
  // Returns a callback that other threads can call to make Serve() return an
  // error.
  std::function<void(const absl::Status&)> Failure();

  Authenticator authenticator_;
  std::optional<HostPort> http_;
  Lifeline lifeline_;
  sigset_t stop_signals_;
  // Written before the signal that ends Serve() is sent, and read only after
  // the servers have stopped.
  absl::Status failure_;
  // Declared before `coordinator_` so that it is destroyed later, because the
  // coordinator may read the worker's metrics.
  std::unique_ptr<Worker> worker_;
  std::unique_ptr<Coordinator> coordinator_;
};

}  // namespace muster

#endif  // MUSTER_CLI_SERVERS_SERVING_H_
