#include "server/coordinator/replication/leader_proxy.h"

#include <functional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "core/base/status.h"
#include "grpcpp/channel.h"
#include "grpcpp/generic/async_generic_service.h"
#include "grpcpp/generic/generic_stub.h"
#include "rpc/rpc.h"

namespace muster {
namespace {

// Replicas may briefly disagree on the leader. This header marks a forwarded
// call, so that no call is forwarded in a loop.
constexpr char kRelayedHeader[] = "muster-relayed";

}  // namespace

// Forwards one call between its caller and the leader. In each direction, it
// reads the next message only after it has written the previous one. It deletes
// itself when the call ends.
class Relay final : public grpc::ServerGenericBidiReactor {
 public:
  Relay(grpc::GenericCallbackServerContext& context,
        std::function<void(Relay*)> on_done)
      : context_(grpc::ClientContext::FromCallbackServerContext(context)),
        on_done_(std::move(on_done)) {
    SetToken(*context_, TokenOf(context));
    context_->AddMetadata(kRelayedHeader, "1");
  }

  void Start(const std::shared_ptr<grpc::Channel>& leader,
             const std::string& method) {
    grpc::GenericStub(leader).PrepareBidiStreamingCall(context_.get(), method,
                                                       {}, &upstream_);
    upstream_.AddHold();
    upstream_.StartRead(&response_);
    StartRead(&request_);
    upstream_.StartCall();
  }

  void OnReadDone(bool ok) override {
    absl::MutexLock lock(&mutex_);
    if (open_)
      ok ? upstream_.StartWrite(&request_) : upstream_.StartWritesDone();
  }

  void OnWriteDone(bool ok) override {
    if (ok) return upstream_.StartRead(&response_);
    OnCancel();
    CloseUpstream();
  }

  void OnCancel() override { context_->TryCancel(); }

  void OnDone() override {
    on_done_(this);
    delete this;
  }

 private:
  class Upstream final
      : public grpc::ClientBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
   public:
    explicit Upstream(Relay& relay) : relay_(relay) {}

    void OnWriteDone(bool ok) override {
      if (ok) relay_.StartRead(&relay_.request_);
    }

    void OnReadDone(bool ok) override {
      ok ? relay_.StartWrite(&relay_.response_) : relay_.CloseUpstream();
    }

    void OnDone(const grpc::Status& status) override {
      relay_.Finish(
          status.error_code() == grpc::CANCELLED
              ? grpc::Status(grpc::UNAVAILABLE, "the leader has changed")
              : status);
    }

   private:
    Relay& relay_;
  };

  void CloseUpstream() {
    {
      absl::MutexLock lock(&mutex_);
      open_ = false;
    }
    upstream_.RemoveHold();
  }

  const std::unique_ptr<grpc::ClientContext> context_;
  const std::function<void(Relay*)> on_done_;
  Upstream upstream_{*this};
  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;
  absl::Mutex mutex_;
  // Whether `upstream_` still accepts messages.
  bool open_ ABSL_GUARDED_BY(mutex_) = true;
};

class LeaderProxy::Service final : public grpc::CallbackGenericService {
 public:
  explicit Service(const Authenticator& authenticator)
      : authenticator_(authenticator) {}

  void Follow(const absl::StatusOr<std::string>& leader) {
    absl::MutexLock lock(&mutex_);
    if (std::exchange(leader_, leader) == leader) return;
    for (Relay* relay : relays_) relay->OnCancel();
    channel_ = leader.ok() ? Dial(*leader, {.tls = authenticator_.tls_files(),
                                            .checks_name = false,
                                            .impatient = true})
                           : nullptr;
  }

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    auto* relay = new Relay(*context, [this](Relay* done) {
      absl::MutexLock lock(&mutex_);
      relays_.erase(done);
    });
    // grpcurl first tries a newer version of the reflection service, and falls
    // back to the older one only if it gets UNIMPLEMENTED.
    absl::Status status =
        context->method().starts_with("/muster.v1.")
            ? authenticator_.Identify(*context).status()
            : absl::UnimplementedError("there is no such service");
    if (context->client_metadata().contains(kRelayedHeader))
      status.Update(absl::UnavailableError("the leader is changing"));
    std::shared_ptr<grpc::Channel> channel;
    {
      absl::MutexLock lock(&mutex_);
      status.Update(leader_.status());
      channel = channel_;
      relays_.insert(relay);
    }
    status.ok() ? relay->Start(channel, context->method())
                : relay->Finish(ToGrpc(status));
    return relay;
  }

 private:
  const Authenticator& authenticator_;
  absl::Mutex mutex_;
  absl::StatusOr<std::string> leader_ ABSL_GUARDED_BY(mutex_) =
      absl::UnavailableError("this replica is looking for the leader");
  std::shared_ptr<grpc::Channel> channel_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<Relay*> relays_ ABSL_GUARDED_BY(mutex_);
};

LeaderProxy::LeaderProxy(const Authenticator& authenticator)
    : service_(std::make_unique<Service>(authenticator)) {}

absl::StatusOr<std::unique_ptr<LeaderProxy>> LeaderProxy::Start(
    const HostPort& address, const Authenticator& authenticator) {
  std::unique_ptr<LeaderProxy> leader_proxy(new LeaderProxy(authenticator));
  std::vector<NamedService> names;
  for (const char* name :
       {"Store", "Rendezvous", "Ledger", "Dispatch", "Workers"})
    names.push_back({absl::StrCat("muster.v1.", name)});
  MUSTER_ASSIGN_OR_RETURN(
      leader_proxy->server_,
      RpcServer::Start(address, authenticator, std::move(names),
                       leader_proxy->service_.get()));
  return leader_proxy;
}

LeaderProxy::~LeaderProxy() {
  Follow(absl::UnavailableError("this replica is stopping, or taking over"));
}

void LeaderProxy::Follow(const absl::StatusOr<std::string>& leader) {
  service_->Follow(leader);
}

}  // namespace muster
