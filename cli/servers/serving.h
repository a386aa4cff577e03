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

// What `coordinator`, `worker` and `up` share.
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
  // Not a flag of `up`.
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
  // Must come before any thread is started.
  absl::Status Prepare(const ServerFlags& flags);
  // `listen` is its gRPC address. If it `shares_port`, that is the address of a
  // coordinator that is started next.
  absl::Status MakeWorker(const WorkerFlags& flags, const std::string& listen,
                          bool shares_port);
  absl::Status StartCoordinator(const CoordinatorFlags& flags);
  absl::Status StartWorker(const std::string& coordinators);

  const Coordinator& coordinator() const { return *coordinator_; }
  // Serves until SIGINT, SIGTERM or the end of its lifeline, and stops the
  // servers.
  absl::StatusOr<int> Serve();

 private:
  // Ends Serve() with an error. For other threads.
  std::function<void(const absl::Status&)> Failure();

  Authenticator authenticator_;
  std::optional<HostPort> http_;
  Lifeline lifeline_;
  sigset_t stop_signals_;
  // Written before the signal that ends Serve(), and read after the servers.
  absl::Status failure_;
  // The coordinator may measure it.
  std::unique_ptr<Worker> worker_;
  std::unique_ptr<Coordinator> coordinator_;
};

}  // namespace muster

#endif  // MUSTER_CLI_SERVERS_SERVING_H_
