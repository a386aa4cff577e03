#ifndef MUSTER_SERVER_SERVING_RPC_SERVER_H_
#define MUSTER_SERVER_SERVING_RPC_SERVER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/io/net.h"
#include "server/serving/authenticator.h"

namespace grpc {
class CallbackGenericService;
class Server;
class Service;
}  // namespace grpc

namespace muster {

struct NamedService {
  // Such as "muster.v1.Store".
  std::string name;
  // If null, the service's calls are handled by the `others` argument of
  // RpcServer::Start().
  std::shared_ptr<grpc::Service> service;
};

// A gRPC server that adds the reflection and health services. Those two need no
// token.
class RpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(
      HostPort address, const Authenticator& authenticator,
      std::vector<NamedService> services,
      grpc::CallbackGenericService* others = nullptr);
  // Cancels the calls that do not end within a moment.
  ~RpcServer();

  // Returns the address, with the actual port in place of port 0.
  const HostPort& address() const { return address_; }

 private:
  RpcServer();

  HostPort address_;
  std::vector<NamedService> services_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_SERVING_RPC_SERVER_H_
