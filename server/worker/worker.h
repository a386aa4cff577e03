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
  // For gRPC, if it is to have a server of its own.
  std::optional<HostPort> listen;
  // For other workers.
  HostPort peer_listen;
  // Unique in the cluster. If empty, the host's name and the peer port.
  std::string name;
  Authenticator authenticator;
  // The most that it holds of tensors: those of ranks that use gRPC, and those
  // that a kernel needs whole. If 0, half of the memory that it has.
  int64_t tensor_memory = 0;
  JobLimits job_limits;
  // For its metrics, if it is to serve them.
  std::optional<HostPort> http;
  // False only to measure what that costs.
  bool keeps_ledger = true;
  // How long the collectives that are under way may take as it stops.
  absl::Duration drain_time = absl::Seconds(10);
  // Called on another thread if the coordinator will never accept this worker.
  std::function<void(const absl::Status&)> on_refused = [](const auto&) {};
};

// A worker that serves from Start() until it is destroyed. It does not need the
// coordinator to be up yet.
class Worker {
 public:
  explicit Worker(WorkerOptions options);

  // Its gRPC service, for a server that it shares. It can be had before
  // Start().
  NamedService MakeService() const;
  absl::Status Start(std::vector<HostPort> coordinators);
  // Drains, ends its groups with its own ranks at fault, and removes its
  // socket.
  void Stop();
  ~Worker();

  // Empty unless it runs. Thread-safe.
  Metrics Measure();

  // With the name and the ports filled in.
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
