#ifndef MUSTER_SERVER_WORKER_RANKS_GRPC_UPLOAD_CALL_H_
#define MUSTER_SERVER_WORKER_RANKS_GRPC_UPLOAD_CALL_H_

#include <memory>
#include <optional>
#include <string>

#include "server/serving/authenticator.h"
#include "server/worker/ranks/grpc/grpc_rank_call.h"

namespace muster {

// Collectives.Upload. It reads a chunk only once the last is in its place,
// which is what makes a fast sender wait. Each chunk renews the lease, so a
// stream that stalls ends with its member.
class UploadCall final
    : public GrpcRankCall<grpc::ServerReadReactor<v1::UploadRequest>> {
 public:
  UploadCall(GrpcRankGateway& gateway, v1::Work& work)
      : GrpcRankCall(gateway), work_(work) {}

  void Start(Permissions permissions) {
    permissions_ = std::move(permissions);
    ReadNext();
  }
  void OnReadDone(bool ok) override;

 private:
  // Outlives the call, for a guest that goes.
  struct Reading {
    absl::Mutex mutex;
    // Set while the call waits for a message, and so cannot have ended.
    UploadCall* call ABSL_GUARDED_BY(mutex) = nullptr;
    absl::Status end ABSL_GUARDED_BY(mutex);
  };

  void ReadNext();
  void TakeCall();
  absl::Status Prepare(const v1::SubmitRequest& request);
  absl::Status TakeChunk();
  absl::StatusOr<int64_t> Submit();

  const std::shared_ptr<Reading> reading_ = std::make_shared<Reading>();
  v1::Work& work_;
  Permissions permissions_;
  v1::UploadRequest message_;
  std::optional<HeldCall> call_;
  std::string request_id_;
  absl::Duration wait_;
  int64_t expected_ = 0;
  int64_t received_ = 0;
  // Where the next byte goes.
  size_t current_ = 0;
  int64_t offset_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_GRPC_UPLOAD_CALL_H_
