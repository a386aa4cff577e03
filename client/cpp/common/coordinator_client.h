#ifndef MUSTER_CLIENT_CPP_COMMON_COORDINATOR_CLIENT_H_
#define MUSTER_CLIENT_CPP_COMMON_COORDINATOR_CLIENT_H_

#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/cpp/common/cancellation.h"
#include "client/cpp/common/fork_guard.h"
#include "core/base/proto_time.h"
#include "core/io/net.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/async_stream.h"
#include "grpcpp/support/async_unary_call.h"
#include "rpc/endpoints.h"

namespace muster {

// Makes calls to the coordinator, and retries them while the coordinator is
// unreachable. Thread-safe.
class CoordinatorClient {
 public:
  // `addresses` is "HOST:PORT,..." and defaults to MUSTER_COORDINATOR. `token`
  // defaults to MUSTER_TOKEN, and `tls` to the MUSTER_TLS_* variables. Does not
  // wait for a connection.
  static absl::StatusOr<std::shared_ptr<CoordinatorClient>> Create(
      const std::string& addresses, const std::string& token,
      const TlsFiles& tls);

  // Makes a unary call, such as &v1::Store::Stub::Get. Retries while the call
  // fails with UNAVAILABLE, until `timeout` expires. If the request has a
  // `timeout` field, each attempt sets it to the remaining time.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                   Response*),
      Request request, absl::Duration timeout) {
    Response response;
    Cancellation never;
    const absl::Status status = Retry(timeout, never, [&](Attempt& attempt) {
      attempt.Prepare(request);
      return (Stub(attempt.channel).*method)(&attempt.context, request,
                                             &response);
    });
    if (!status.ok()) return status;
    return response;
  }

  // Like the Call() above, but it can be cancelled. It takes the stub's
  // asynchronous method, such as &v1::Store::Stub::AsyncGet.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(
      std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> (
          Stub::*method)(grpc::ClientContext*, const Request&,
                         grpc::CompletionQueue*),
      Request request, absl::Duration timeout, Cancellation& cancellation) {
    Response response;
    const absl::Status status =
        Retry(timeout, cancellation, [&](Attempt& attempt) {
          attempt.Prepare(request);
          grpc::CompletionQueue queue;
          grpc::Status outcome;
          const auto call = (Stub(attempt.channel).*method)(&attempt.context,
                                                            request, &queue);
          call->Finish(&response, &outcome, this);
          attempt.Await(queue);
          return outcome;
        });
    if (!status.ok()) return status;
    return response;
  }

  // Reads all pages of a list into one response. The arguments are the same as
  // for Call().
  template <typename Stub, typename Result, typename Request, typename Last,
            typename... MaybeCancellation>
  auto ListAll(Result (Stub::*method)(grpc::ClientContext*, const Request&,
                                      Last*),
               Request request, absl::Duration timeout,
               MaybeCancellation&... cancellation) {
    auto all = Call(method, request, timeout, cancellation...);
    while (all.ok() && !all->next_page_token().empty()) {
      request.set_page_token(std::move(*all->mutable_next_page_token()));
      all->clear_next_page_token();
      auto page = Call(method, request, timeout, cancellation...);
      if (!page.ok()) return page;
      all->MergeFrom(*page);
    }
    return all;
  }

  // Passes the messages of a stream, such as &v1::Store::Stub::AsyncWatch, to
  // `visit` until `visit` returns false. If the stream breaks, it is opened
  // again with `request`, which `visit` may have changed. `timeout` limits the
  // length of each outage.
  template <typename Stub, typename Request, typename Response, typename Visit>
  absl::Status Stream(std::unique_ptr<grpc::ClientAsyncReader<Response>> (
                          Stub::*method)(grpc::ClientContext*, const Request&,
                                         grpc::CompletionQueue*, void*),
                      const Request& request, absl::Duration timeout,
                      Visit visit, Cancellation cancellation = {}) {
    return Retry(timeout, cancellation, [&](Attempt& attempt) {
      grpc::CompletionQueue queue;
      const auto reader = (Stub(attempt.channel).*method)(
          &attempt.context, request, &queue, this);
      bool is_open = attempt.Await(queue);
      attempt.got_through =
          attempt.channel->GetState(false) == GRPC_CHANNEL_READY;
      bool wants_more = true;
      for (Response message; is_open && wants_more;) {
        reader->Read(&message, this);
        is_open = attempt.Await(queue);
        if (is_open) wants_more = visit(message);
      }
      if (!wants_more) attempt.context.TryCancel();
      grpc::Status outcome;
      reader->Finish(&outcome, this);
      attempt.Await(queue);
      return wants_more ? outcome : grpc::Status::OK;
    });
  }

  // Returns the channel, for a stream that is mostly idle and is allowed to
  // fail. Returns null unless another call has already connected the channel.
  // Also returns null if there are several replicas, because an open stream
  // would cause constant keepalive pings.
  std::shared_ptr<grpc::Channel> ReadyChannel();
  const std::string& token() const { return token_; }

  // Checks that a call's timeout is valid. Zero is valid, and means not to
  // wait.
  static absl::Status CheckCallTimeout(absl::Duration timeout);

 private:
  struct Attempt {
    // Fills in the request's times, and sets the call's deadline.
    template <typename Request>
    void Prepare(Request& request) {
      if constexpr (requires { request.mutable_timeout(); }) {
        *request.mutable_timeout() = ToProto(time_left);
        waits = true;
      }
      if constexpr (requires { request.mutable_retry_age(); }) {
        if (retry_age.has_value())
          *request.mutable_retry_age() = ToProto(*retry_age);
      }
      SetDeadline();
    }
    // Sets the deadline a little after `time_left`, so that the coordinator's
    // own, more detailed timeout error can arrive first.
    void SetDeadline();
    // Waits for the call's pending operation, and returns whether it succeeded.
    // Ends the call if the caller cancels.
    bool Await(grpc::CompletionQueue& queue);

    const std::shared_ptr<grpc::Channel>& channel;
    Cancellation& cancellation;
    absl::Duration time_left;
    // The time since an earlier attempt may have taken effect.
    std::optional<absl::Duration> retry_age;
    // Whether the call may wait at the coordinator.
    bool waits = false;
    grpc::ClientContext context;
    // Set if the attempt reached the coordinator, which restarts the timeout.
    bool got_through = false;
  };

  using Connection = std::shared_ptr<const Endpoints::Connection>;

  CoordinatorClient(Endpoints endpoints, std::string token)
      : token_(std::move(token)), endpoints_(std::move(endpoints)) {}

  // Returns null if the call is cancelled.
  Connection Connect(Cancellation& cancellation);
  // Returns the result of the search, or null if it has not finished.
  Connection Found() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Forget(const Connection& failed);
  absl::Status Retry(absl::Duration timeout, Cancellation& cancellation,
                     absl::FunctionRef<grpc::Status(Attempt&)> call);

  const ForkGuard fork_guard_;
  const std::string token_;
  // Needs no lock, because only the search uses it and only one search runs at
  // a time.
  Endpoints endpoints_;
  absl::Mutex mutex_;
  // The search for a replica that answers. It has its own thread, so that a
  // call that waits for it can be cancelled.
  std::shared_future<Connection> search_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COMMON_COORDINATOR_CLIENT_H_
