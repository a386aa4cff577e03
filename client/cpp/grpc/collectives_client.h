#ifndef MUSTER_CLIENT_CPP_GRPC_COLLECTIVES_CLIENT_H_
#define MUSTER_CLIENT_CPP_GRPC_COLLECTIVES_CLIENT_H_

#include <memory>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "client/cpp/group/join_state.h"
#include "client/cpp/works/pending_works.h"
#include "muster/v1/collectives.grpc.pb.h"

namespace muster {

// The lease of a member that lingers between two generations. During that time,
// only the lease shows that the member is alive.
inline constexpr absl::Duration kLingeringLease = absl::Seconds(10);

// Calls a worker's Collectives service on behalf of one gRPC rank. All calls
// block. Thread-safe.
class CollectivesClient {
 public:
  // Connects to the worker, waiting for it to start if necessary. Then waits
  // for all ranks, and sets `join_state.seat`.
  static absl::StatusOr<std::unique_ptr<CollectivesClient>> Join(
      JoinState& join_state);

  // Passes the member's events to `visit` until `visit` fails or the stream
  // ends.
  absl::Status Follow(
      absl::FunctionRef<absl::Status(const v1::FollowResponse&)> visit);

  // Returns once the worker has the inputs.
  absl::Status Submit(const PendingWork& work);
  // Writes the outputs of a work that has succeeded into its tensors.
  absl::Status Collect(const v1::Work& done, PendingWork& work);

  // These fail with DEADLINE_EXCEEDED if the worker is silent for kWorkerGrace.
  absl::Status Renew(const PendingWorks::Overdue& overdue);
  absl::Status SetTimeout(absl::Duration timeout);
  absl::Status Abort(v1::AbortRequest request);
  absl::Status Leave(bool keep_place);

  // Cancels all current and future calls that carry works and events. The
  // worker treats this as the death of the rank.
  void Cancel();

 private:
  class Context;

  CollectivesClient(const JoinState& join_state,
                    const std::shared_ptr<grpc::Channel>& channel);

  template <typename Request>
  Request Name(Request request = {}) const;
  template <typename Request, typename Response>
  absl::Status Ask(grpc::Status (v1::Collectives::Stub::*method)(
                       grpc::ClientContext*, const Request&, Response*),
                   Request request);
  absl::Status Upload(v1::SubmitRequest request, const PendingWork& work);
  absl::Status Download(int64_t work_id, const TensorList& outputs);

  const std::string job_;
  const std::string member_id_;
  const std::string token_;
  v1::Collectives::Stub stub_;

  absl::Mutex mutex_;
  std::set<grpc::ClientContext*> open_ ABSL_GUARDED_BY(mutex_);
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_GRPC_COLLECTIVES_CLIENT_H_
