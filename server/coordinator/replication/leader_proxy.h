#ifndef MUSTER_SERVER_COORDINATOR_REPLICATION_LEADER_PROXY_H_
#define MUSTER_SERVER_COORDINATOR_REPLICATION_LEADER_PROXY_H_

#include <memory>
#include <string>

#include "server/serving/rpc_server.h"

namespace muster {

// Serves the coordinator's API on a replica that is not the leader. It forwards
// each call to the leader as raw bytes, with the caller's token. Thread-safe.
class LeaderProxy {
 public:
  // `authenticator` must outlive the proxy.
  static absl::StatusOr<std::unique_ptr<LeaderProxy>> Start(
      const HostPort& address, const Authenticator& authenticator);
  ~LeaderProxy();

  // Sets the leader's address, or the error with which calls fail for now. If
  // the value changes, all open calls are ended.
  void Follow(const absl::StatusOr<std::string>& leader);

  const HostPort& address() const { return server_->address(); }

 private:
  class Service;

  explicit LeaderProxy(const Authenticator& authenticator);

  const std::unique_ptr<Service> service_;
  std::unique_ptr<RpcServer> server_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_REPLICATION_LEADER_PROXY_H_
