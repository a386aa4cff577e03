#include "client/cpp/grpc/collectives_client.h"

#include <algorithm>

#include "absl/base/call_once.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "client/cpp/common/environment.h"
#include "core/base/clock.h"
#include "core/base/proto_time.h"
#include "core/base/secret.h"
#include "core/base/status.h"
#include "core/message/call_message.h"
#include "core/message/tensor_message.h"
#include "grpc/grpc.h"
#include "grpcpp/channel.h"
#include "rpc/rpc.h"

namespace muster {
namespace {

std::chrono::system_clock::time_point WallTime(absl::Time deadline) {
  return absl::ToChronoTime(absl::Now() + (deadline - Now()));
}

absl::Status OutputMismatchError() {
  return absl::InternalError(
      "the worker sent outputs that do not fit the work");
}

}  // namespace

// The context of a call that Cancel() ends.
class CollectivesClient::Context : public grpc::ClientContext {
 public:
  explicit Context(CollectivesClient& client) : client_(client) {
    SetToken(*this, client_.token_);
    absl::MutexLock lock(&client_.mutex_);
    client_.open_.insert(this);
    if (client_.cancelled_) TryCancel();
  }
  ~Context() {
    absl::MutexLock lock(&client_.mutex_);
    client_.open_.erase(this);
  }

 private:
  CollectivesClient& client_;
};

CollectivesClient::CollectivesClient(
    const JoinState& join_state, const std::shared_ptr<grpc::Channel>& channel)
    : job_(join_state.request.job()),
      member_id_(RandomId()),
      token_(join_state.token),
      stub_(channel) {}

template <typename Request>
Request CollectivesClient::Name(Request request) const {
  request.set_job(job_);
  request.set_member_id(member_id_);
  return request;
}

absl::StatusOr<std::unique_ptr<CollectivesClient>> CollectivesClient::Join(
    JoinState& join_state) {
  // Keep gRPC initialized. Otherwise it shuts down when its last channel
  // closes, which can take ten seconds. A rank that leaves a group and joins
  // again would keep all other ranks waiting for that time.
  static absl::once_flag started;
  absl::call_once(started, grpc_init);
  MUSTER_ASSIGN_OR_RETURN(TlsFiles tls, TlsOrEnv(join_state.tls));
  const std::shared_ptr<grpc::Channel> channel =
      Dial(join_state.worker, {.tls = std::move(tls)});
  MUSTER_RETURN_IF_ERROR(join_state.AwaitWorker([&](absl::Time soon) {
    return channel->WaitForConnected(WallTime(soon))
               ? absl::OkStatus()
               : absl::UnavailableError("cannot connect to " +
                                        join_state.worker);
  }));

  std::unique_ptr<CollectivesClient> client(
      new CollectivesClient(join_state, channel));
  const v1::JoinGroupRequest& claim = join_state.request;
  auto request = client->Name<v1::JoinRequest>();
  request.set_group(claim.group());
  request.set_rank(claim.rank());
  request.set_size(claim.size());
  *request.mutable_options() = claim.options();
  *request.mutable_process() = claim.process();
  *request.mutable_timeout() =
      ToProto(std::max(join_state.deadline - Now(), absl::ZeroDuration()));
  if (claim.has_parent()) *request.mutable_parent() = claim.parent();
  *request.mutable_lineage() = claim.lineage();
  if (claim.has_elasticity()) {
    *request.mutable_elasticity() = claim.elasticity();
    *request.mutable_lease() = ToProto(kLingeringLease);
  }
  Context context(*client);
  v1::JoinResponse response;
  absl::Status status;
  absl::Notification answered;
  client->stub_.async()->Join(&context, &request, &response,
                              [&](const grpc::Status& result) {
                                status = FromGrpc(result);
                                answered.Notify();
                              });
  const absl::StatusOr<bool> in_time = join_state.Await(
      join_state.deadline + kWorkerGrace, [&](absl::Time soon) {
        return answered.WaitForNotificationWithTimeout(soon - Now());
      });
  context.TryCancel();
  answered.WaitForNotification();
  MUSTER_RETURN_IF_ERROR(in_time.status());

  if (absl::IsUnimplemented(status))
    return absl::FailedPreconditionError(
        absl::StrCat(join_state.worker,
                     " is not a worker: it does not serve the Collectives "
                     "service; check the worker's address"));
  if (!*in_time)
    return absl::DeadlineExceededError(
        absl::StrCat("the worker at ", join_state.worker, " does not answer"));
  // A server that shuts down cancels the calls that it has not yet accepted.
  if (absl::IsCancelled(status))
    return absl::UnavailableError(
        absl::StrCat("the worker at ", join_state.worker, " is stopping"));
  MUSTER_RETURN_IF_ERROR(status);
  join_state.seat = response.seat();
  return client;
}

absl::Status CollectivesClient::Follow(
    absl::FunctionRef<absl::Status(const v1::FollowResponse&)> visit) {
  Context context(*this);
  const auto reader = stub_.Follow(&context, Name<v1::FollowRequest>());
  absl::Status status;
  for (v1::FollowResponse event; status.ok() && reader->Read(&event);)
    status = visit(event);
  if (!status.ok()) context.TryCancel();
  status.Update(FromGrpc(reader->Finish()));
  return status;
}

absl::Status CollectivesClient::Submit(const PendingWork& work) {
  auto request = Name<v1::SubmitRequest>();
  // The membership submits no work while the state is lost.
  request.set_state_restored(true);
  *request.mutable_call() =
      WriteCall(work.call, work.tensors, work.identity().context);
  if (work.bytes > kMaxInlineBytes) return Upload(std::move(request), work);
  for (int i = 0; i < request.call().inputs_size(); ++i) {
    if (Reads(work.call.operands[i].access))
      WriteBytes(work.tensors[i], *request.mutable_call()->mutable_inputs(i));
  }
  Context context(*this);
  v1::SubmitResponse response;
  return FromGrpc(stub_.Submit(&context, request, &response));
}

absl::Status CollectivesClient::Upload(v1::SubmitRequest request,
                                       const PendingWork& work) {
  // Copy the list of inputs, because the work can succeed and release its
  // tensors as soon as the last chunk has been sent.
  TensorList inputs;
  for (size_t i = 0; i < work.call.operands.size(); ++i) {
    if (Reads(work.call.operands[i].access)) inputs.push_back(work.tensors[i]);
  }
  Context context(*this);
  v1::UploadResponse response;
  const auto writer = stub_.Upload(&context, &response);
  v1::UploadRequest message;
  *message.mutable_submit() = std::move(request);
  bool open = writer->Write(message);
  for (const Tensor& input : inputs) {
    const int64_t step = kMaxInlineBytes / SizeOf(input.dtype());
    for (int64_t first = 0; open && first < input.count(); first += step) {
      const int64_t count = std::min(step, input.count() - first);
      message.mutable_chunk()->resize(count * SizeOf(input.dtype()));
      input.Pack(first, count,
                 reinterpret_cast<std::byte*>(message.mutable_chunk()->data()));
      open = writer->Write(message);
    }
  }
  writer->WritesDone();
  return FromGrpc(writer->Finish());
}

absl::Status CollectivesClient::Collect(const v1::Work& done,
                                        PendingWork& work) {
  for (auto i = static_cast<int>(work.Outputs().size());
       i < done.outputs_size(); ++i) {
    MUSTER_ASSIGN_OR_RETURN(const Operand model,
                            ReadTensorType(done.outputs(i)));
    MUSTER_RETURN_IF_ERROR(work.AddOutput(model));
  }
  const TensorList outputs = work.Outputs();
  if (std::ssize(outputs) != done.outputs_size()) return OutputMismatchError();
  if (done.outputs_omitted()) return Download(done.id(), outputs);
  for (int i = 0; i < done.outputs_size(); ++i) {
    const std::string& data = done.outputs(i).data();
    if (std::ssize(data) != outputs[i].bytes()) return OutputMismatchError();
    outputs[i].Unpack(0, outputs[i].count(),
                      reinterpret_cast<const std::byte*>(data.data()));
  }
  return absl::OkStatus();
}

absl::Status CollectivesClient::Download(int64_t work_id,
                                         const TensorList& outputs) {
  auto request = Name<v1::DownloadRequest>();
  request.set_work_id(work_id);
  Context context(*this);
  const auto reader = stub_.Download(&context, request);
  std::vector<int64_t> done(outputs.size());
  bool fits = true;
  for (v1::DownloadResponse message; reader->Read(&message);) {
    const size_t i = message.output();
    const int64_t count = i < outputs.size() ? std::ssize(message.chunk()) /
                                                   SizeOf(outputs[i].dtype())
                                             : 0;
    fits = fits && count > 0 && count <= outputs[i].count() - done[i];
    if (fits)
      outputs[i].Unpack(
          std::exchange(done[i], done[i] + count), count,
          reinterpret_cast<const std::byte*>(message.chunk().data()));
  }
  MUSTER_RETURN_IF_ERROR(FromGrpc(reader->Finish()));
  return fits && std::equal(done.begin(), done.end(), outputs.begin(),
                            [](int64_t count, const Tensor& output) {
                              return count == output.count();
                            })
             ? absl::OkStatus()
             : OutputMismatchError();
}

template <typename Request, typename Response>
absl::Status CollectivesClient::Ask(
    grpc::Status (v1::Collectives::Stub::*method)(grpc::ClientContext*,
                                                  const Request&, Response*),
    Request request) {
  grpc::ClientContext context;
  SetToken(context, token_);
  context.set_deadline(WallTime(Now() + kWorkerGrace));
  Response response;
  return FromGrpc(
      (stub_.*method)(&context, Name(std::move(request)), &response));
}

absl::Status CollectivesClient::Renew(const PendingWorks::Overdue& overdue) {
  v1::RenewRequest request;
  if (overdue.sequence_number.has_value())
    request.set_overdue_sequence_number(*overdue.sequence_number);
  if (overdue.transfer.has_value())
    request.set_overdue_transfer(*overdue.transfer);
  request.set_held_transfer(overdue.held_transfer);
  *request.mutable_overdue_timeout() = ToProto(overdue.timeout);
  return Ask(&v1::Collectives::Stub::Renew, request);
}

absl::Status CollectivesClient::SetTimeout(absl::Duration timeout) {
  v1::SetTimeoutRequest request;
  *request.mutable_timeout() = ToProto(timeout);
  return Ask(&v1::Collectives::Stub::SetTimeout, request);
}

absl::Status CollectivesClient::Abort(v1::AbortRequest request) {
  return Ask(&v1::Collectives::Stub::Abort, std::move(request));
}

absl::Status CollectivesClient::Leave(bool keep_place) {
  v1::LeaveRequest request;
  request.set_keep_place(keep_place);
  return Ask(&v1::Collectives::Stub::Leave, request);
}

void CollectivesClient::Cancel() {
  absl::MutexLock lock(&mutex_);
  cancelled_ = true;
  for (grpc::ClientContext* context : open_) context->TryCancel();
}

}  // namespace muster
