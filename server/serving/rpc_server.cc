#include "server/serving/rpc_server.h"

#include <chrono>
#include <utility>

#include "core/base/status.h"
#include "grpcpp/grpcpp.h"
#include "rpc/credentials.h"
#include "rpc/rpc.h"
#include "server/serving/reflection.h"

namespace muster {

RpcServer::RpcServer() = default;

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(
    HostPort address, const Authenticator& authenticator,
    std::vector<NamedService> services, grpc::CallbackGenericService* others) {
  MUSTER_RETURN_IF_ERROR(authenticator.MayListenOn(address));
  // Try to listen first. gRPC does not report why it cannot listen. It also
  // succeeds if it gets only one of a name's addresses while another server has
  // the other.
  MUSTER_ASSIGN_OR_RETURN(const std::vector<Address> resolved,
                          Address::Resolve(address));
  for (const Address& each : resolved) {
    const absl::Status trial = each.Listen().status();
    if (!trial.ok() && (resolved.size() == 1 || errno == EADDRINUSE))
      return trial;
  }

  std::vector<std::string> names;
  names.reserve(services.size());
  for (const NamedService& named : services) names.push_back(named.name);
  std::unique_ptr<RpcServer> server(new RpcServer);
  server->services_ = std::move(services);
  server->services_.push_back({"", MakeReflectionService(names)});

  grpc::EnableDefaultHealthCheckService(true);
  grpc::ServerBuilder builder;
  Configure(builder);
  const std::string requested = address.ToString();
  builder.AddListeningPort(requested,
                           ServerCredentialsOf(authenticator.tls_files(),
                                               authenticator.mutual_tls()),
                           &address.port);
  for (const NamedService& named : server->services_) {
    if (named.service != nullptr) builder.RegisterService(named.service.get());
  }
  if (others != nullptr) builder.RegisterCallbackGenericService(others);
  const auto tell_authenticator = [&] {
    std::vector<HostPort> addresses;
    addresses.reserve(resolved.size());
    for (const Address& each : resolved)
      addresses.push_back({each.ToHostPort().host, address.port});
    authenticator.SetRpcAddresses(std::move(addresses));
  };
  // Set the addresses twice. Calls to a fixed port can arrive as soon as the
  // server starts, but the actual port for port 0 is known only afterwards.
  tell_authenticator();
  server->server_ = builder.BuildAndStart();
  tell_authenticator();
  if (server->server_ == nullptr)
    return absl::UnavailableError("cannot listen on " + requested);
  for (const std::string& name : names)
    server->server_->GetHealthCheckService()->SetServingStatus(name, true);
  server->address_ = std::move(address);
  return server;
}

RpcServer::~RpcServer() {
  if (server_ == nullptr) return;
  server_->GetHealthCheckService()->Shutdown();
  server_->Shutdown(std::chrono::system_clock::now() +
                    std::chrono::milliseconds(200));
}

}  // namespace muster
