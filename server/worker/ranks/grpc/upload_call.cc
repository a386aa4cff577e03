#include "server/worker/ranks/grpc/upload_call.h"

#include <algorithm>
#include <cstring>

#include "core/base/status.h"

namespace muster {

void UploadCall::ReadNext() {
  const std::shared_ptr<Reading> reading = reading_;
  absl::MutexLock lock(&reading->mutex);
  if (!reading->end.ok()) return End(reading->end);
  reading->call = this;
  StartRead(&message_);
}

void UploadCall::OnReadDone(bool ok) {
  {
    absl::MutexLock lock(&reading_->mutex);
    if (std::exchange(reading_->call, nullptr) == nullptr) return;
  }
  if (!call_.has_value())
    return ok && message_.has_submit()
               ? Offload([this] { TakeCall(); })
               : End(Invalid("the stream must start with submit"));
  if (ok) {
    const absl::Status status = TakeChunk();
    return status.ok() ? ReadNext() : End(status);
  }
  const absl::StatusOr<int64_t> id = Submit();
  id.ok() ? ReturnWork(*id, wait_, work_) : End(id.status());
}

void UploadCall::TakeCall() {
  const v1::SubmitRequest& request = message_.submit();
  if (const absl::Status allowed =
          permissions_.Allows(RequiredAccess::kWrite, request.job());
      !allowed.ok())
    return End(allowed);
  Name({request.job(), request.member_id()});
  request_id_ = request.request_id();
  wait_ = WaitOf(request);
  const absl::StatusOr<std::optional<int64_t>> earlier =
      gateway().FindRequest(name(), request_id_);
  if (earlier.ok() && earlier->has_value())
    return ReturnWork(**earlier, wait_, work_);
  const absl::Status status =
      earlier.ok() ? Prepare(request) : earlier.status();
  status.ok() ? ReadNext() : End(status);
}

absl::Status UploadCall::Prepare(const v1::SubmitRequest& request) {
  MUSTER_ASSIGN_OR_RETURN(call_,
                          gateway().Prepare(ticket(), name(), request.call(),
                                            request.state_restored(),
                                            /*chunks_follow=*/true));
  for (const size_t position : call_->unfilled)
    expected_ += call_->call.operands[position].bytes();
  return gateway().RunOnRank(name(), [&](GrpcRank& grpc_rank) {
    grpc_rank.EndWithMember(ticket(), [reading = reading_] {
      absl::MutexLock lock(&reading->mutex);
      reading->end = absl::AbortedError(
          "the upload was interrupted: its member has left, or its lease has "
          "ended");
      if (UploadCall* call = std::exchange(reading->call, nullptr))
        call->End(reading->end);
    });
    return absl::OkStatus();
  });
}

absl::Status UploadCall::TakeChunk() {
  if (message_.has_submit()) return Invalid("the stream has a second submit");
  gateway().PostToRank(name(), [](GrpcRank& grpc_rank) { grpc_rank.Renew(); });
  absl::string_view chunk = message_.chunk();
  if ((received_ += std::ssize(chunk)) > expected_)
    return Invalid("the chunks contain more than the ", expected_,
                   " bytes that the inputs need");
  while (!chunk.empty()) {
    const Operand& input = call_->call.operands[call_->unfilled[current_]];
    const int64_t bytes = std::min(std::ssize(chunk), input.bytes() - offset_);
    std::memcpy(input.data + offset_, chunk.data(), bytes);
    chunk.remove_prefix(bytes);
    offset_ = (offset_ + bytes) % input.bytes();
    current_ += offset_ == 0 ? 1 : 0;
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> UploadCall::Submit() {
  if (received_ < expected_)
    return Invalid("the stream ended after ", received_, " of the ", expected_,
                   " bytes that the inputs need");
  return gateway().Submit(name(), *std::exchange(call_, std::nullopt),
                          request_id_);
}

}  // namespace muster
