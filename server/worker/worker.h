#ifndef MUSTER_SERVER_WORKER_WORKER_H_
#define MUSTER_SERVER_WORKER_WORKER_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/event_loop.h"
#include "core/base/net.h"
#include "server/serving/gate.h"

namespace muster {

class Engine;
class RpcServer;

struct WorkerOptions {
  std::vector<HostPort> coordinators;
  // The Unix socket for ranks.
  std::string socket;
  // For gRPC, if it is to serve any.
  std::optional<HostPort> listen;
  // For other workers.
  HostPort peer_listen;
  // Unique in the cluster. If empty, the host's name and the peer port.
  std::string name;
  Gate gate;
  // Called on another thread if the coordinator will never accept this worker.
  std::function<void(const absl::Status&)> on_refused;
};

// A worker that serves from Start() until it is destroyed. It does not need the
// coordinator to be up yet.
class Worker {
 public:
  static absl::StatusOr<std::unique_ptr<Worker>> Start(WorkerOptions options);
  // Fails its groups, with its own ranks at fault, and removes its socket.
  ~Worker();

  // With the name and the ports filled in.
  const WorkerOptions& options() const { return options_; }

 private:
  explicit Worker(WorkerOptions options);
  absl::Status Listen();

  WorkerOptions options_;
  Fd socket_lock_;
  std::unique_ptr<RpcServer> server_;
  EventLoop loop_;
  std::unique_ptr<Engine> engine_;
  std::thread thread_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_WORKER_H_
