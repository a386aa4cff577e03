#ifndef MUSTER_RPC_ENDPOINTS_H_
#define MUSTER_RPC_ENDPOINTS_H_

#include <memory>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "core/io/net.h"
#include "rpc/rpc.h"

namespace muster {

// Chooses which replica of a server to connect to. The replicas are given as a
// list of addresses, or as a DNS name that resolves to several addresses. Not
// thread-safe.
class Endpoints {
 public:
  struct Connection {
    HostPort name;
    std::shared_ptr<grpc::Channel> channel;
    bool is_one_of_several = false;
  };

  // If `pings` is false, only the deadlines of the calls detect a replica that
  // stops responding.
  Endpoints(std::vector<HostPort> names, DialOptions options, bool pings = true)
      : names_(std::move(names)), options_(std::move(options)), pings_(pings) {}

  // Returns a connection to a replica. Call it before the first RPC and after
  // each failure.
  //
  // It starts connecting to the replicas one after another with a short delay,
  // and tries the replica that just failed last. It returns the first one that
  // answers, so a frozen replica does not block the caller. If none answers
  // within `limit`, or there is only one replica, it still returns a
  // connection, and RPCs on that connection report what is wrong.
  Connection Next(absl::Duration limit);

 private:
  const std::vector<HostPort> names_;
  const DialOptions options_;
  const bool pings_;
  size_t turn_ = 0;
};

// The error to report when a server that should be a coordinator answers
// UNIMPLEMENTED, which gRPC sends without a message.
absl::Status NotACoordinator(const HostPort& name);

}  // namespace muster

#endif  // MUSTER_RPC_ENDPOINTS_H_
