#ifndef MUSTER_TESTS_FLEET_SIMULATED_WORKER_H_
#define MUSTER_TESTS_FLEET_SIMULATED_WORKER_H_

#include <atomic>
#include <memory>
#include <string>

#include "absl/synchronization/mutex.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "grpcpp/support/sync_stream.h"
#include "muster/v1/workers.pb.h"

namespace muster {

// Simulates a worker and its ranks, without their processes. It has its own
// connection to a real coordinator, and claims its share of the ranks of group
// "train" in job "fleet". It must live until the process exits.
class SimulatedWorker {
 public:
  SimulatedWorker(const std::string& coordinator, int index, int workers,
                  int ranks);
  virtual ~SimulatedWorker() = default;

  // Sends the hello message, and starts a thread that reads the responses.
  void Attach();
  void Join();
  void Send(const v1::AttachRequest& message);

  bool welcome() const { return welcome_; }

 protected:
  // In a real cluster, each worker parses the assignment on its own host. Here
  // a large assignment is parsed once, and all workers share the result.
  virtual void OnAssignment(
      const v1::AttachResponse::Assignment& assignment) = 0;
  virtual void OnStatusRequest(const v1::StatusRequest& /*question*/) {}

  const int index_;
  const std::string name_;
  const int first_rank_;
  const int end_rank_;

 private:
  void Read();

  const int ranks_;
  const std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;
  const std::unique_ptr<
      grpc::ClientReaderWriter<v1::AttachRequest, grpc::ByteBuffer>>
      stream_;
  std::atomic<bool> welcome_ = false;
  absl::Mutex mutex_;
};

}  // namespace muster

#endif  // MUSTER_TESTS_FLEET_SIMULATED_WORKER_H_
