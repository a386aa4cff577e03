#ifndef MUSTER_SERVER_COORDINATOR_COORDINATOR_H_
#define MUSTER_SERVER_COORDINATOR_COORDINATOR_H_

#include <memory>
#include <string>

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/net.h"
#include "core/coordination/policy.h"
#include "server/serving/gate.h"
#include "server/serving/http_server.h"
#include "server/serving/rpc_server.h"

namespace muster {

class Examiner;
class Machines;

struct CoordinatorOptions {
  HostPort listen;
  // The data folder. If empty, the state lives in memory.
  std::string data;
  Gate gate;
  Policy policy;
  // Served on the same port.
  std::vector<NamedService> more_services;
  // For the dashboard and the metrics, if it is to serve them.
  std::optional<HostPort> http;
  // Adds to the metrics.
  std::function<Metrics()> more_metrics;
};

// A coordinator that serves from Start() until it is destroyed.
class Coordinator {
 public:
  static absl::StatusOr<std::unique_ptr<Coordinator>> Start(
      const CoordinatorOptions& options);
  // Waiting calls get UNAVAILABLE.
  ~Coordinator();

  const HostPort& address() const;
  // Null if it has none.
  const HttpServer* http() const { return http_.get(); }
  int64_t attached_workers() const;

 private:
  explicit Coordinator(Gate gate);

  const Gate gate_;
  std::unique_ptr<Machines> machines_;
  std::unique_ptr<Examiner> examiner_;
  std::unique_ptr<RpcServer> server_;
  std::unique_ptr<HttpServer> http_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_COORDINATOR_H_
