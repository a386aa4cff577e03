#ifndef MUSTER_RPC_RPC_H_
#define MUSTER_RPC_RPC_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "muster/tls_files.h"

namespace grpc {
class Channel;
class ClientContext;
class ServerBuilder;
class ServerContextBase;
class Status;
}  // namespace grpc

// What both ends of a gRPC connection agree on beyond the protos.
namespace muster {

inline constexpr int kMaxMessageBytes = 64 << 20;

struct DialOptions {
  TlsFiles tls;
  // Whether the server's certificate must have the name that is dialled.
  bool checks_name = true;
  // For a caller that has somewhere else to go: calls fail once the server has
  // been silent for 2.5 s, not for 40 s.
  bool impatient = false;
  // "IP:PORT", if it is to be that one of the name's addresses.
  std::string via;
};

// A direct connection to "HOST:PORT", never through a proxy, with keepalives
// that the server allows. It connects, and reconnects, at need.
std::shared_ptr<grpc::Channel> Dial(const std::string& address,
                                    const DialOptions& options = {});

// The server's side of the same. It also keeps its port to itself.
void Configure(grpc::ServerBuilder& builder);

// The token travels as "authorization: Bearer TOKEN".
void SetToken(grpc::ClientContext& context, const std::string& token);
std::string TokenOf(const grpc::ServerContextBase& context);

// "IP:PORT" of the caller.
std::string PeerAddressOf(const grpc::ServerContextBase& context);

// Payloads become error details, and back.
grpc::Status ToGrpc(const absl::Status& status);
absl::Status FromGrpc(const grpc::Status& status);

}  // namespace muster

#endif  // MUSTER_RPC_RPC_H_
