#include "server/worker/collectives_service.h"

#include <algorithm>
#include <cstring>
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/coordination/requests.h"
#include "muster/v1/collectives.grpc.pb.h"
#include "server/worker/guest_call.h"

namespace muster {
namespace {

using Context = grpc::CallbackServerContext;

template <typename Request>
GuestName NameIn(const Request& request) {
  return {request.job(), request.member_id()};
}

absl::Duration WaitOf(const v1::SubmitRequest& request) {
  return request.wait() ? absl::InfiniteDuration() : absl::ZeroDuration();
}

class UnaryCall final : public GuestCall<grpc::ServerUnaryReactor> {
 public:
  using GuestCall::GuestCall;

  void Join(v1::JoinRequest request, v1::JoinResponse& response) {
    Wait([&] {
      reception().Join(
          ticket(), std::move(request),
          [this, &response](absl::StatusOr<v1::JoinResponse> joined) {
            const absl::Status status = joined.status();
            if (joined.ok()) response = *std::move(joined);
            End(status);
          });
    });
  }

  absl::StatusOr<int64_t> Submit(const v1::SubmitRequest& request) {
    MUSTER_RETURN_IF_ERROR(CheckId("request_id", request.request_id()));
    MUSTER_ASSIGN_OR_RETURN(
        HeldCall call, reception().Prepare(ticket(), name(), request.call(),
                                           /*chunks_follow=*/false));
    return reception().Submit(name(), std::move(call), request.request_id());
  }
};

// Reads a chunk only once the last is in its place, which is what makes a fast
// sender wait.
class UploadCall final
    : public GuestCall<grpc::ServerReadReactor<v1::UploadRequest>> {
 public:
  UploadCall(Reception& reception, v1::Work& work)
      : GuestCall(reception), work_(work) {}

  void Start() { StartRead(&message_); }

  void OnReadDone(bool ok) override {
    if (ok) {
      const absl::Status status = call_.has_value() ? TakeChunk() : TakeCall();
      return status.ok() ? StartRead(&message_) : End(status);
    }
    const absl::StatusOr<int64_t> id = Submit();
    id.ok() ? ReturnWork(*id, wait_, work_) : End(id.status());
  }

 private:
  absl::Status TakeCall() {
    if (!message_.has_submit())
      return Invalid("the stream must start with submit");
    const v1::SubmitRequest& request = message_.submit();
    MUSTER_RETURN_IF_ERROR(CheckId("request_id", request.request_id()));
    Name(NameIn(request));
    request_id_ = request.request_id();
    wait_ = WaitOf(request);
    MUSTER_ASSIGN_OR_RETURN(
        call_, reception().Prepare(ticket(), name(), request.call(),
                                   /*chunks_follow=*/true));
    for (const size_t position : call_->unfilled)
      expected_ += call_->call.operands[position].bytes();
    return absl::OkStatus();
  }

  absl::Status TakeChunk() {
    if (message_.has_submit()) return Invalid("the stream has a second submit");
    absl::string_view chunk = message_.chunk();
    if ((received_ += std::ssize(chunk)) > expected_)
      return Invalid("the chunks have more than the ", expected_,
                     " bytes that the inputs lack");
    while (!chunk.empty()) {
      const Operand& input = call_->call.operands[call_->unfilled[current_]];
      const int64_t bytes =
          std::min(std::ssize(chunk), input.bytes() - offset_);
      std::memcpy(input.data + offset_, chunk.data(), bytes);
      chunk.remove_prefix(bytes);
      offset_ = (offset_ + bytes) % input.bytes();
      current_ += offset_ == 0 ? 1 : 0;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Submit() {
    if (!call_.has_value()) return Invalid("the stream must start with submit");
    if (received_ < expected_)
      return Invalid("the stream ended after ", received_, " of the ",
                     expected_, " bytes that the inputs lack");
    return reception().Submit(name(), *std::exchange(call_, std::nullopt),
                              request_id_);
  }

  v1::Work& work_;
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

class DownloadCall final
    : public GuestCall<grpc::ServerWriteReactor<v1::DownloadResponse>> {
 public:
  using GuestCall::GuestCall;

  void Start(int64_t id) {
    id_ = id;
    reception().Tell(name(),
                     [ticket = ticket()](Guest& guest) { guest.Hold(ticket); });
    AwaitWork(id, absl::InfiniteDuration(), [this](const GuestWork& work) {
      if (work.outputs_dropped)
        return End(absl::OutOfRangeError(
            absl::StrCat("the outputs of work ", id_,
                         " were read before, and have been dropped")));
      outputs_ = work.outputs;
      OnWriteDone(true);
    });
  }

  void OnWriteDone(bool ok) override {
    if (!ok) return End(absl::CancelledError());
    for (; current_ < std::ssize(outputs_) &&
           offset_ == outputs_[current_].bytes();
         ++current_)
      offset_ = 0;
    if (current_ == std::ssize(outputs_)) {
      outputs_.clear();
      MarkRead(id_);
      return End(absl::OkStatus());
    }
    const int64_t bytes =
        std::min(kMaxInlineBytes, outputs_[current_].bytes() - offset_);
    message_.set_output(current_);
    message_.set_chunk(
        outputs_[current_].data() + std::exchange(offset_, offset_ + bytes),
        bytes);
    StartWrite(&message_);
  }

 private:
  int64_t id_ = 0;
  TensorList outputs_;
  int current_ = 0;
  int64_t offset_ = 0;
  v1::DownloadResponse message_;
};

class FollowCall final
    : public GuestCall<grpc::ServerWriteReactor<v1::FollowResponse>> {
 public:
  using GuestCall::GuestCall;

  void OnWriteDone(bool ok) override {
    if (!ok) return End(absl::CancelledError());
    if (message_.has_end()) return End(absl::OkStatus());
    Wait([&] {
      reception().AwaitEvent(ticket(), name(),
                             [this](absl::StatusOr<v1::FollowResponse> event) {
                               if (!event.ok()) return End(event.status());
                               message_ = *std::move(event);
                               StartWrite(&message_);
                             });
    });
  }

 private:
  v1::FollowResponse message_;
};

class CollectivesService final : public v1::Collectives::CallbackService {
 public:
  CollectivesService(std::shared_ptr<Reception> reception, Gate gate)
      : reception_(std::move(reception)), gate_(std::move(gate)) {}

  grpc::ServerUnaryReactor* Join(Context* context,
                                 const v1::JoinRequest* request,
                                 v1::JoinResponse* response) override {
    v1::JoinRequest filled = *request;
    if (filled.member_id().empty()) filled.set_member_id(RandomId());
    if (filled.process().host().empty())
      filled.mutable_process()->set_host(PeerAddressOf(*context));
    return Serve<UnaryCall>(*context, NameIn(filled), [&](UnaryCall& call) {
      call.Join(std::move(filled), *response);
    });
  }

  grpc::ServerUnaryReactor* Submit(Context* context,
                                   const v1::SubmitRequest* request,
                                   v1::SubmitResponse* response) override {
    return Serve<UnaryCall>(*context, NameIn(*request), [&](UnaryCall& call) {
      const absl::StatusOr<int64_t> id = call.Submit(*request);
      id.ok()
          ? call.ReturnWork(*id, WaitOf(*request), *response->mutable_work())
          : call.End(id.status());
    });
  }

  grpc::ServerReadReactor<v1::UploadRequest>* Upload(
      Context* context, v1::UploadResponse* response) override {
    return Serve<UploadCall>(
        *context, {}, [](UploadCall& call) { call.Start(); },
        *response->mutable_work());
  }

  grpc::ServerUnaryReactor* GetWork(Context* context,
                                    const v1::GetWorkRequest* request,
                                    v1::GetWorkResponse* response) override {
    return Serve<UnaryCall>(*context, NameIn(*request), [&](UnaryCall& call) {
      call.ReturnWork(request->work_id(), absl::ZeroDuration(),
                      *response->mutable_work());
    });
  }

  grpc::ServerUnaryReactor* WaitWork(Context* context,
                                     const v1::WaitWorkRequest* request,
                                     v1::WaitWorkResponse* response) override {
    return Serve<UnaryCall>(*context, NameIn(*request), [&](UnaryCall& call) {
      const absl::StatusOr<absl::Duration> timeout =
          request->has_timeout() ? TimeoutOf(*request)
                                 : absl::InfiniteDuration();
      if (!timeout.ok()) return call.End(timeout.status());
      call.ReturnWork(request->work_id(),
                      std::max(*timeout, absl::Nanoseconds(1)),
                      *response->mutable_work());
    });
  }

  grpc::ServerWriteReactor<v1::DownloadResponse>* Download(
      Context* context, const v1::DownloadRequest* request) override {
    return Serve<DownloadCall>(
        *context, NameIn(*request),
        [&](DownloadCall& call) { call.Start(request->work_id()); });
  }

  grpc::ServerWriteReactor<v1::FollowResponse>* Follow(
      Context* context, const v1::FollowRequest* request) override {
    return Serve<FollowCall>(*context, NameIn(*request),
                             [](FollowCall& call) { call.OnWriteDone(true); });
  }

  grpc::ServerUnaryReactor* Renew(Context* context,
                                  const v1::RenewRequest* request,
                                  v1::RenewResponse* /*response*/) override {
    return Ask(*context, NameIn(*request), [&](Guest& guest) {
      if (request->has_overdue_sequence_number())
        guest.Expire(request->overdue_sequence_number(),
                     FromProto(request->overdue_timeout()));
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* SetTimeout(
      Context* context, const v1::SetTimeoutRequest* request,
      v1::SetTimeoutResponse* /*response*/) override {
    return Ask(*context, NameIn(*request), [&](Guest& guest) {
      MUSTER_RETURN_IF_ERROR(CheckTimeout(FromProto(request->timeout())));
      return guest.ProposeTimeout(FromProto(request->timeout()));
    });
  }

  grpc::ServerUnaryReactor* Abort(Context* context,
                                  const v1::AbortRequest* request,
                                  v1::AbortResponse* /*response*/) override {
    return Ask(*context, NameIn(*request),
               [&](Guest& guest) { return guest.Abort(request->reason()); });
  }

  grpc::ServerUnaryReactor* Leave(Context* context,
                                  const v1::LeaveRequest* request,
                                  v1::LeaveResponse* /*response*/) override {
    return Serve<UnaryCall>(*context, NameIn(*request), [&](UnaryCall& call) {
      const absl::Status status =
          reception_->Ask(NameIn(*request), [](Guest& guest) {
            guest.Leave();
            return absl::OkStatus();
          });
      call.End(absl::IsNotFound(status) ? absl::OkStatus() : status);
    });
  }

 private:
  // Every call passes the gate here.
  template <typename Call, typename Start, typename... Arguments>
  Call* Serve(Context& context, GuestName name, Start start,
              Arguments&... arguments) {
    auto* call = new Call(*reception_, arguments...);
    if (const absl::Status admitted = gate_.Admit(TokenOf(context));
        !admitted.ok()) {
      call->End(admitted);
      return call;
    }
    call->Name(std::move(name));
    start(*call);
    return call;
  }

  UnaryCall* Ask(Context& context, const GuestName& name,
                 absl::FunctionRef<absl::Status(Guest&)> question) {
    return Serve<UnaryCall>(context, name, [&](UnaryCall& call) {
      call.End(reception_->Ask(name, question));
    });
  }

  const std::shared_ptr<Reception> reception_;
  const Gate gate_;
};

}  // namespace

NamedService MakeCollectivesService(std::shared_ptr<Reception> reception,
                                    Gate gate) {
  return {v1::Collectives::service_full_name(),
          std::make_shared<CollectivesService>(std::move(reception),
                                               std::move(gate))};
}

}  // namespace muster
