#ifndef MUSTER_SERVER_COORDINATOR_FOLLOWER_H_
#define MUSTER_SERVER_COORDINATOR_FOLLOWER_H_

#include <memory>
#include <string>

#include "server/serving/rpc_server.h"

namespace muster {

// Serves the coordinator's API on a replica that does not lead, by passing each
// call on to the one that does, as bytes and with the caller's token.
// Thread-safe.
class Follower {
 public:
  // `gate` must outlive it.
  static absl::StatusOr<std::unique_ptr<Follower>> Start(
      const HostPort& address, const Gate& gate);
  ~Follower();

  // The leader's address, or the error that calls are to get for now. Any
  // change ends the calls that are open.
  void Follow(const absl::StatusOr<std::string>& leader);

  const HostPort& address() const { return server_->address(); }

 private:
  class Service;

  explicit Follower(const Gate& gate);

  const std::unique_ptr<Service> service_;
  std::unique_ptr<RpcServer> server_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_FOLLOWER_H_
