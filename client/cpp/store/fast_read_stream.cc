#include "client/cpp/store/fast_read_stream.h"

#include <utility>

#include "core/base/clock.h"
#include "muster/v1/store.grpc.pb.h"

namespace muster {

constexpr absl::Duration kPatience = absl::Milliseconds(250);
// After the coordinator has failed to answer in time, no new stream is opened
// for this long.
constexpr absl::Duration kBackoff = absl::Seconds(2);

// Asynchronous, since only that API can limit the wait for one message.
class FastReadStream::Stream {
 public:
  Stream(std::shared_ptr<grpc::Channel> channel, const std::string& token)
      : channel_(std::move(channel)) {
    SetToken(context_, token);
    call_ = v1::Store::Stub(channel_).AsyncPeek(&context_, &queue_, this);
  }

  ~Stream() {
    grpc::Status ignored;
    context_.TryCancel();
    call_->Finish(&ignored, this);
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) continue;
  }

  // AwaitStart() must be called before Exchange(). Once either has failed, the
  // stream cannot be used again.
  bool AwaitStart(Cancellation& cancellation) { return Await(1, cancellation); }
  bool Exchange(const v1::PeekRequest& request, v1::PeekResponse& response,
                Cancellation& cancellation) {
    call_->Read(&response_, this);
    call_->Write(request, this);
    if (!Await(2, cancellation)) return false;
    response = std::move(response_);
    return true;
  }

 private:
  bool Await(int operations, Cancellation& cancellation) {
    for (const absl::Time deadline = Now() + kPatience; operations > 0;
         --operations) {
      if (cancellation.Await(queue_, deadline) !=
          Cancellation::Event::kSucceeded)
        return false;
    }
    return true;
  }

  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  const std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<
      grpc::ClientAsyncReaderWriter<v1::PeekRequest, v1::PeekResponse>>
      call_;
  v1::PeekResponse response_;
};

FastReadStream::FastReadStream(std::shared_ptr<CoordinatorClient> client)
    : client_(std::move(client)) {}

FastReadStream::~FastReadStream() = default;

bool FastReadStream::Open(Cancellation& cancellation) {
  if (stream_ != nullptr) return true;
  std::shared_ptr<grpc::Channel> channel = client_->ReadyChannel();
  if (channel == nullptr) return false;
  stream_ = std::make_unique<Stream>(std::move(channel), client_->token());
  return stream_->AwaitStart(cancellation);
}

v1::PeekResponse FastReadStream::Ask(const v1::PeekRequest& request,
                                     Cancellation& cancellation) {
  v1::PeekResponse response;
  if (fork_guard_.in_child() || !mutex_.TryLock()) return response;
  if (const absl::Time start = Now();
      start >= backoff_until_ &&
      !(Open(cancellation) &&
        stream_->Exchange(request, response, cancellation))) {
    stream_ = nullptr;
    if (Now() - start >= kPatience) backoff_until_ = Now() + kBackoff;
  }
  mutex_.Unlock();
  return response;
}

}  // namespace muster
