#ifndef MUSTER_RPC_ENDPOINTS_H_
#define MUSTER_RPC_ENDPOINTS_H_

#include <memory>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "core/io/net.h"
#include "rpc/rpc.h"

namespace muster {

// The replicas of a server, known by a list of addresses or by a name that has
// several. One thread at a time.
class Endpoints {
 public:
  struct Connection {
    HostPort name;
    std::shared_ptr<grpc::Channel> channel;
    bool is_one_of_several = false;
  };

  // Without `pings`, the calls' deadlines must find a replica that falls
  // silent.
  Endpoints(std::vector<HostPort> names, DialOptions options, bool pings = true)
      : names_(std::move(names)), options_(std::move(options)), pings_(pings) {}

  // For the first call, and after each failure. It tries the replicas in turn,
  // with a head start for each and the one that failed last, and takes the
  // first that answers: a frozen one holds up nobody. If none does in `limit`,
  // or there is only one, calls on the result tell what is wrong.
  Connection Next(absl::Duration limit);

 private:
  const std::vector<HostPort> names_;
  const DialOptions options_;
  const bool pings_;
  size_t turn_ = 0;
};

// The error for a supposed coordinator that has answered UNIMPLEMENTED, which
// gRPC sends without a message.
absl::Status NotACoordinator(const HostPort& name);

}  // namespace muster

#endif  // MUSTER_RPC_ENDPOINTS_H_
