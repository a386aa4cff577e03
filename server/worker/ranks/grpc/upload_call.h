#ifndef MUSTER_SERVER_WORKER_RANKS_GRPC_UPLOAD_CALL_H_
#define MUSTER_SERVER_WORKER_RANKS_GRPC_UPLOAD_CALL_H_

#include <memory>
#include <optional>
#include <string>

#include "server/serving/authenticator.h"
#include "server/worker/ranks/grpc/grpc_rank_call.h"

namespace muster {

// Implements Collectives.Upload. It reads the next chunk only after it has
// copied the previous one into its tensor, which slows down a sender that is
// too fast. Each chunk renews the lease. If the stream stalls, the lease
// expires, which ends both the member and this call.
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
  // State that is shared with the gRPC rank, which uses it to end the call if
  // the rank is removed. It can outlive the call.
  struct Reading {
    absl::Mutex mutex;
    // Set only while the call is waiting for a message. The call cannot have
    // ended during that time, so the pointer is valid.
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
  // The position of the next byte: an index into the call's unfilled inputs,
  // and an offset in that input.
  size_t current_ = 0;
  int64_t offset_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_GRPC_UPLOAD_CALL_H_
