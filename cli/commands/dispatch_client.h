#ifndef MUSTER_CLI_COMMANDS_DISPATCH_CLIENT_H_
#define MUSTER_CLI_COMMANDS_DISPATCH_CLIENT_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/flags/flags.h"
#include "client/cpp/common/coordinator_client.h"
#include "muster/v1/dispatch.grpc.pb.h"

namespace muster {

// The flags that `muster call` and `muster check` share.

struct DispatchFlags {
  void AddTo(Command command);

  std::string job;
  std::string workers;
  ClientFlags client;
};

// A client of the coordinator's Dispatch service, which runs collectives with
// workers acting as the ranks.
class DispatchClient {
 public:
  // `flags` must outlive the client.
  static absl::StatusOr<DispatchClient> Connect(const DispatchFlags& flags);

  template <typename Request, typename Response>
  absl::StatusOr<Response> Ask(
      grpc::Status (v1::Dispatch::Stub::*method)(grpc::ClientContext*,
                                                 const Request&, Response*),
      const Request& request) const {
    return client_->Call(method, request, flags_.client.timeout);
  }

  absl::StatusOr<v1::CallResponse> Call(const std::vector<std::string>& workers,
                                        const std::vector<v1::BoxedCall>& calls,
                                        int repeat) const;

  // Returns the sorted names of all workers that hold a lease.
  absl::StatusOr<std::vector<std::string>> AllWorkers() const;
  // Returns the workers listed in --workers, or all workers if there are none.
  absl::StatusOr<std::vector<std::string>> ChosenWorkers() const;

 private:
  DispatchClient(const DispatchFlags& flags,
                 std::shared_ptr<CoordinatorClient> client)
      : flags_(flags), client_(std::move(client)) {}

  const DispatchFlags& flags_;
  std::shared_ptr<CoordinatorClient> client_;
};

// Returns the median of a result's durations, which must not be empty.
absl::Duration MedianDuration(const v1::CallResult& result);

}  // namespace muster

#endif  // MUSTER_CLI_COMMANDS_DISPATCH_CLIENT_H_
