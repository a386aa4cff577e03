#ifndef MUSTER_RPC_CREDENTIALS_H_
#define MUSTER_RPC_CREDENTIALS_H_

#include <memory>

#include "muster/tls_files.h"

namespace grpc {
class ChannelCredentials;
class ServerCredentials;
}  // namespace grpc

// TLS for gRPC, or plain text if `files` are not on. A new connection has the
// files as they were a second ago at most.
namespace muster {

std::shared_ptr<grpc::ChannelCredentials> ChannelCredentialsOf(
    const TlsFiles& files, bool checks_name);

std::shared_ptr<grpc::ServerCredentials> ServerCredentialsOf(
    const TlsFiles& files, bool mutual);

}  // namespace muster

#endif  // MUSTER_RPC_CREDENTIALS_H_
