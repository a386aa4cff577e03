#ifndef MUSTER_RPC_CREDENTIALS_H_
#define MUSTER_RPC_CREDENTIALS_H_

#include <memory>

#include "muster/tls_files.h"

namespace grpc {
class ChannelCredentials;
class ServerCredentials;
}  // namespace grpc

// These return gRPC credentials that use TLS, or plain text if `files.on()` is
// false. The files are reloaded every second, and each new connection uses the
// latest version.
namespace muster {

std::shared_ptr<grpc::ChannelCredentials> ChannelCredentialsOf(
    const TlsFiles& files, bool checks_name);

std::shared_ptr<grpc::ServerCredentials> ServerCredentialsOf(
    const TlsFiles& files, bool mutual);

}  // namespace muster

#endif  // MUSTER_RPC_CREDENTIALS_H_
