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

// Settings and conventions that gRPC clients and servers share, in addition to
// the protos.
namespace muster {

inline constexpr int kMaxMessageBytes = 64 << 20;

struct DialOptions {
  TlsFiles tls;
  // Whether the server's certificate must have the name that is dialled.
  bool checks_name = true;
  // If set, calls fail once the server has been silent for 2.5 s instead of 40
  // s. This is for a caller that can switch to another server.
  bool impatient = false;
  // If set, the channel connects to this "IP:PORT" instead of resolving the
  // name.
  std::string via;
};

// Creates a channel to "HOST:PORT". The channel never uses a proxy, and sends
// keepalives at a rate that the server allows. It connects and reconnects on
// demand.
std::shared_ptr<grpc::Channel> Dial(const std::string& address,
                                    const DialOptions& options = {});

// Applies the server settings that match Dial(). It also turns off
// SO_REUSEPORT, so that no other process can listen on the same port.
void Configure(grpc::ServerBuilder& builder);

// The token travels as "authorization: Bearer TOKEN".
void SetToken(grpc::ClientContext& context, const std::string& token);
std::string TokenOf(const grpc::ServerContextBase& context);

// "IP:PORT" of the caller.
std::string PeerAddressOf(const grpc::ServerContextBase& context);

// These convert between the two status types. Payloads of an absl::Status are
// sent as gRPC error details.
grpc::Status ToGrpc(const absl::Status& status);
absl::Status FromGrpc(const grpc::Status& status);

}  // namespace muster

#endif  // MUSTER_RPC_RPC_H_
