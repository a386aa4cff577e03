#ifndef MUSTER_CLIENT_CPP_COORDINATOR_CLIENT_H_
#define MUSTER_CLIENT_CPP_COORDINATOR_CLIENT_H_

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/cpp/fork_guard.h"
#include "core/base/net.h"
#include "core/base/proto_time.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/sync_stream.h"
#include "proto/rpc/endpoints.h"

namespace muster {

// A connection to the coordinator that tries again while it is out of reach.
// Thread-safe.
class CoordinatorClient {
 public:
  // `addresses` is "HOST:PORT,..." and defaults to MUSTER_COORDINATOR, as
  // `token` does to MUSTER_TOKEN and `tls` to its variables. Does not wait for
  // a connection.
  static absl::StatusOr<std::shared_ptr<CoordinatorClient>> Create(
      const std::string& addresses, const std::string& token,
      const TlsFiles& tls);

  // Makes a unary call, such as &v1::Store::Stub::Get, again and again until it
  // ends in anything but UNAVAILABLE or `timeout` is over. A request that has a
  // `timeout` gets the time that is left.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                   Response*),
      Request request, absl::Duration timeout) {
    Response response;
    const absl::Status status = Retry(timeout, [&](Attempt& attempt) {
      if constexpr (requires { request.mutable_timeout(); })
        *request.mutable_timeout() = ToProto(attempt.time_left);
      attempt.SetDeadline();
      return (Stub(attempt.channel).*method)(&attempt.context, request,
                                             &response);
    });
    if (!status.ok()) return status;
    return response;
  }

  // Reads all pages of a list into one response.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> ListAll(
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                   Response*),
      Request request, absl::Duration timeout) {
    Response all;
    do {
      const absl::StatusOr<Response> page = Call(method, request, timeout);
      if (!page.ok()) return page.status();
      all.MergeFrom(*page);
      request.set_page_token(page->next_page_token());
    } while (!request.page_token().empty());
    return all;
  }

  // Passes a stream's messages to `visit` until that returns false. After a
  // break it sends `request` again, which `visit` may have changed. `timeout`
  // limits each outage.
  template <typename Stub, typename Request, typename Response, typename Visit>
  absl::Status Stream(std::unique_ptr<grpc::ClientReader<Response>> (
                          Stub::*method)(grpc::ClientContext*, const Request&),
                      const Request& request, absl::Duration timeout,
                      Visit visit) {
    return Retry(timeout, [&](Attempt& attempt) {
      const auto reader =
          (Stub(attempt.channel).*method)(&attempt.context, request);
      attempt.got_through =
          attempt.channel->GetState(false) == GRPC_CHANNEL_READY;
      for (Response message; reader->Read(&message);) {
        if (visit(message)) continue;
        attempt.context.TryCancel();
        reader->Finish();
        return grpc::Status::OK;
      }
      return reader->Finish();
    });
  }

  // For a stream that is mostly idle and may fail. Null unless another call has
  // connected it. Null too for one of several replicas, which would be pinged
  // for as long as the stream is open.
  std::shared_ptr<grpc::Channel> ReadyChannel();
  const std::string& token() const { return token_; }

  // What each call requires of its timeout. Zero means not to wait.
  static absl::Status CheckCallTimeout(absl::Duration timeout);

 private:
  struct Attempt {
    // A little after `time_left`, so that the coordinator's own account of a
    // timeout arrives.
    void SetDeadline();

    const std::shared_ptr<grpc::Channel>& channel;
    absl::Duration time_left;
    grpc::ClientContext context;
    // Starts the timeout anew.
    bool got_through = false;
  };

  using Connection = std::shared_ptr<const Endpoints::Connection>;

  CoordinatorClient(Endpoints endpoints, std::string token)
      : token_(std::move(token)), endpoints_(std::move(endpoints)) {}

  Connection Connect();
  void Forget(const Connection& failed);
  absl::Status Retry(absl::Duration timeout,
                     absl::FunctionRef<grpc::Status(Attempt&)> call);

  const ForkGuard fork_guard_;
  const std::string token_;
  absl::Mutex mutex_;
  Endpoints endpoints_ ABSL_GUARDED_BY(mutex_);
  Connection connection_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COORDINATOR_CLIENT_H_
