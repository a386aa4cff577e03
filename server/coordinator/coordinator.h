#ifndef MUSTER_SERVER_COORDINATOR_COORDINATOR_H_
#define MUSTER_SERVER_COORDINATOR_COORDINATOR_H_

#include <memory>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/coordinator/options.h"
#include "server/serving/http_server.h"

namespace muster {

class Leader;
class Replica;

// Runs a coordinator from Start() until it is destroyed. It runs either alone
// or as one of several replicas. A replica can start before etcd is up.
class Coordinator {
 public:
  static absl::StatusOr<std::unique_ptr<Coordinator>> Start(
      CoordinatorOptions options);

  // Fails the waiting calls with UNAVAILABLE.
  ~Coordinator();

  // Returns the options, with the actual ports in place of port 0.
  const CoordinatorOptions& options() const { return options_; }

  int64_t attached_workers() const;

 private:
  explicit Coordinator(CoordinatorOptions options);

  absl::Status LeadAlone();
  void SetLeader(Leader* leader);

  absl::Status ServeHttp(const HostPort& address);
  bool IsReady() const;
  absl::StatusOr<std::string> AnswerDashboard(HttpRequest request) const;
  Metrics Measure() const;

  CoordinatorOptions options_;
  mutable absl::Mutex mutex_;
  // Null unless this coordinator is the leader.
  Leader* leader_ ABSL_GUARDED_BY(mutex_) = nullptr;
  // Exactly one of these two is set.
  std::unique_ptr<Leader> alone_;
  std::unique_ptr<Replica> replica_;
  std::unique_ptr<HttpServer> http_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_COORDINATOR_H_
