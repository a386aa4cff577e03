#ifndef MUSTER_TESTS_SUPPORT_CLUSTER_H_
#define MUSTER_TESTS_SUPPORT_CLUSTER_H_

#include <memory>
#include <string>
#include <vector>

#include "tests/support/process.h"

namespace muster {

inline constexpr char kMuster[] = "cli/muster";
inline constexpr char kJob[] = "job";

// Returns the command line that runs `muster` with these arguments.
Arguments Muster(Arguments arguments);

struct ClusterOptions {
  int workers = 1;
  bool durable = false;
  std::string host = "127.0.0.1";
  // Environment variables for the servers, and for the commands that Cli() and
  // Grpcurl() run.
  Variables variables;
  Arguments coordinator_flags;
  Arguments worker_flags;
};

// A coordinator and workers named w0, w1 and so on, as real processes. If the
// test has failed, their logs are printed at the end.
class Cluster {
 public:
  explicit Cluster(ClusterOptions options = {});
  ~Cluster();

  const std::string& address() const { return address_; }
  std::string data() const { return folder_ / "data"; }
  std::string socket(int worker) const {
    return folder_ / ("w" + std::to_string(worker));
  }
  const std::string& worker_address(int worker) const {
    return worker_addresses_[worker];
  }
  Process& coordinator() { return *coordinator_; }
  Process& worker(int index) { return *workers_[index]; }

  // These kill the server's previous process, if any, and reuse its address.
  void StartCoordinator();
  void StartWorker(int index);

  // The variables that point a client at the coordinator and at kJob.
  Variables variables() const;
  Outcome Cli(const Arguments& arguments, const std::string& input = "") const {
    return Execute(Muster(arguments), variables(), input);
  }
  // Polls until the command's output has these words, and returns it.
  std::string AwaitCli(const Arguments& arguments,
                       const std::string& words) const;
  // Returns the command that calls a method, such as "Store/Get", through
  // grpcurl. Methods of the Collectives service are sent to worker 0.
  Arguments GrpcurlCommand(const std::string& method,
                           const std::string& json) const;
  Outcome Grpcurl(const std::string& method, const std::string& json) const {
    return Execute(GrpcurlCommand(method, json));
  }

 private:
  const ClusterOptions options_;
  TempFolder folder_;
  std::string address_;
  std::unique_ptr<Process> coordinator_;
  std::vector<std::unique_ptr<Process>> workers_;
  std::vector<std::string> worker_addresses_;
};

// Returns the command line that runs grpcurl with these arguments, without TLS.
Arguments GrpcurlWith(Arguments arguments);

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_CLUSTER_H_
