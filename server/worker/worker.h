#ifndef MUSTER_SERVER_WORKER_WORKER_H_
#define MUSTER_SERVER_WORKER_WORKER_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "core/io/event_loop.h"
#include "core/io/net.h"
#include "server/serving/authenticator.h"
#include "server/serving/http_server.h"
#include "server/serving/rpc_server.h"
#include "server/worker/ranks/quotas.h"

namespace muster {

class WorkerLoop;
class GrpcRankGateway;

struct WorkerOptions {
  // The Unix socket for ranks.
  std::string socket;
  // The gRPC address. Unset if the worker shares the coordinator's server.
  std::optional<HostPort> listen;
  // The address to which other workers connect.
  HostPort peer_listen;
  // Must be unique in the cluster. If it is empty, the name is made from the
  // host's name and the peer port.
  std::string name;
  Authenticator authenticator;
  // The memory limit in bytes for the tensors that the worker holds itself: the
  // tensors of gRPC ranks, and tensors that a kernel needs in one piece. If it
  // is 0, the limit is half of the worker's available memory.
  int64_t tensor_memory = 0;
  JobLimits job_limits;
  // The address at which to serve metrics, if any.
  std::optional<HostPort> http;
  // Whether to report works to the ledger. Only turned off to measure the cost
  // of reporting.
  bool keeps_ledger = true;
  // How long running collectives get to finish when the worker stops.
  absl::Duration drain_time = absl::Seconds(10);
  // Called on another thread if the coordinator will never accept this worker.
  std::function<void(const absl::Status&)> on_refused = [](const auto&) {};
};

// A worker, which runs the collectives of the ranks that attach to it. This
// class sets up the worker's sockets, servers and event loop thread. It serves
// from Start() until it is stopped or destroyed, and can be started before the
// coordinator is up.
class Worker {
 public:
  explicit Worker(WorkerOptions options);

  // Returns the worker's gRPC service, for use on a shared server. Can be
  // called before Start().
  NamedService MakeService() const;
  absl::Status Start(std::vector<HostPort> coordinators);
  // Gives running collectives time to finish, ends the worker's generations
  // with its own ranks at fault, and removes its socket.
  void Stop();
  ~Worker();

  // Returns the worker's metrics, which are empty if it is not running.
  // Thread-safe.
  Metrics Measure();

  // The options, with the actual name and ports filled in by Start().
  const WorkerOptions& options() const { return options_; }

 private:
  WorkerOptions options_;
  const std::shared_ptr<GrpcRankGateway> gateway_;
  Fd socket_lock_;
  std::unique_ptr<RpcServer> server_;
  EventLoop loop_;
  std::unique_ptr<WorkerLoop> worker_loop_;
  std::thread thread_;
  std::unique_ptr<HttpServer> http_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_WORKER_H_
