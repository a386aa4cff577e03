#ifndef MUSTER_CLI_PRIVATE_CLUSTER_H_
#define MUSTER_CLI_PRIVATE_CLUSTER_H_

#include <sys/types.h>

#include <map>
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

  // With `http`, the coordinator serves its dashboard there.
  absl::Status Start(const std::string& job, int workers,
                     const std::string& http);

  // Reports the servers that have died, and starts such workers again.
  void Tend();

  const std::string& coordinator() const { return coordinator_; }
  const std::vector<std::string>& sockets() const { return sockets_; }

 private:
  // Returns the `count` lines that the server prints once it is listening.
  // Server 0 is the coordinator.
  absl::StatusOr<std::vector<std::string>> StartServer(
      int index, std::vector<std::string> arguments, size_t count = 1);
  absl::Status StartWorker(int worker);

  std::string folder_;
  std::string coordinator_;
  std::vector<std::string> sockets_;
  // Those that have not been reaped, with their indexes.
  std::map<pid_t, int> servers_;
};

}  // namespace muster

#endif  // MUSTER_CLI_PRIVATE_CLUSTER_H_
