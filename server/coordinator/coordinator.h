#ifndef MUSTER_SERVER_COORDINATOR_COORDINATOR_H_
#define MUSTER_SERVER_COORDINATOR_COORDINATOR_H_

#include <memory>
#include <string>

#include <vector>
#include "absl/status/statusor.h"
#include "core/base/net.h"
#include "core/coordination/policy.h"
#include "server/serving/gate.h"
#include "server/serving/rpc_server.h"

namespace muster {

class Machines;

struct CoordinatorOptions {
  HostPort listen;
  // The data folder. If empty, the state lives in memory.
  std::string data;
  Gate gate;
  Policy policy;
  // Served on the same port.
  std::vector<NamedService> more_services;
};

// A coordinator that serves from Start() until it is destroyed.
class Coordinator {
 public:
  static absl::StatusOr<std::unique_ptr<Coordinator>> Start(
      const CoordinatorOptions& options);
  // Waiting calls get UNAVAILABLE.
  ~Coordinator();

  const HostPort& address() const;
  int64_t attached_workers() const;

 private:
  explicit Coordinator(Gate gate);

  const Gate gate_;
  std::unique_ptr<Machines> machines_;
  std::unique_ptr<RpcServer> server_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_COORDINATOR_H_
