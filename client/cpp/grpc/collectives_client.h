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

// Between two generations, only its lease tells that a member is alive.
inline constexpr absl::Duration kLingeringLease = absl::Seconds(10);

// One member's calls of a worker's Collectives service. They block.
// Thread-safe.
class CollectivesClient {
 public:
  // Reaches the worker, also one that appears late, waits for all ranks, and
  // sets the enrolment's seat.
  static absl::StatusOr<std::unique_ptr<CollectivesClient>> Join(
      JoinState& join_state);

  // Passes on the member's events until `visit` fails or the stream ends.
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

  // Ends the calls that carry works and events, now and later. The worker takes
  // that for a death.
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
