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

// A coordinator that serves from Start() until it is destroyed: alone, or as
// one replica, which does not need etcd to be up yet.
class Coordinator {
 public:
  static absl::StatusOr<std::unique_ptr<Coordinator>> Start(
      CoordinatorOptions options);

  // Waiting calls get UNAVAILABLE.
  ~Coordinator();

  // With the ports filled in.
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
  // Null while another replica leads, or none.
  Leader* leader_ ABSL_GUARDED_BY(mutex_) = nullptr;
  // One of the two.
  std::unique_ptr<Leader> alone_;
  std::unique_ptr<Replica> replica_;
  std::unique_ptr<HttpServer> http_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_COORDINATOR_H_
