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

// A worker without ranks or a process: it speaks to a real coordinator over a
// connection of its own, and claims its share of the ranks of group "train" of
// job "fleet". It lives as long as the process.
class SimulatedWorker {
 public:
  SimulatedWorker(const std::string& coordinator, int index, int workers,
                  int ranks);
  virtual ~SimulatedWorker() = default;

  // Says hello, and starts to read on a thread of its own.
  void Attach();
  void Join();
  void Send(const v1::AttachRequest& message);

  bool welcome() const { return welcome_; }

 protected:
  // The workers of a real cluster each read the table on a host of their own.
  // Here all share one reading of it.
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
