#ifndef MUSTER_CLI_PRIVATE_CLUSTER_H_
#define MUSTER_CLI_PRIVATE_CLUSTER_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace muster {

// A coordinator and some workers on loopback, as children of this process, for
// as long as the object lives.
class PrivateCluster {
 public:
  PrivateCluster() = default;
  PrivateCluster(const PrivateCluster&) = delete;
  PrivateCluster& operator=(const PrivateCluster&) = delete;
  ~PrivateCluster();

  absl::Status Start(int workers);

  const std::string& coordinator() const { return coordinator_; }
  const std::vector<std::string>& sockets() const { return sockets_; }

 private:
  // Returns the line that the server prints once it is listening.
  absl::StatusOr<std::string> StartServer(std::vector<std::string> arguments);

  std::string folder_;
  std::string coordinator_;
  std::vector<std::string> sockets_;
  // The coordinator first.
  std::vector<pid_t> servers_;
};

}  // namespace muster

#endif  // MUSTER_CLI_PRIVATE_CLUSTER_H_
