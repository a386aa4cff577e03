#include "server/coordinator/storage/etcd/client.h"

#include <future>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "grpcpp/channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/codegen/proto_utils.h"

namespace muster {

template <typename Reply>
absl::StatusOr<Reply> EtcdClient::Call(const char* method,
                                       const google::protobuf::Message& request,
                                       absl::Duration limit) {
  if (!connection_.has_value())
    connection_ = members_.Next(std::min(limit, absl::Seconds(1)));
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + limit));
  // Makes a member that is cut off from the others fail the call instead of
  // waiting.
  context.AddMetadata("hasleader", "true");
  {
    absl::MutexLock lock(&mutex_);
    if (closed_)
      return absl::CancelledError("the connection to etcd is closed");
    open_ = &context;
  }
  Reply reply;
  const auto end = std::make_shared<std::promise<absl::Status>>();
  grpc::TemplatedGenericStub<google::protobuf::Message, Reply>(
      connection_->channel)
      .UnaryCall(&context, absl::StrCat("/etcdserverpb.", method), {}, &request,
                 &reply, [end](const grpc::Status& status) {
                   end->set_value(FromGrpc(status));
                 });
  const absl::Status status = end->get_future().get();
  {
    absl::MutexLock lock(&mutex_);
    open_ = nullptr;
  }
  if (status.ok()) return reply;
  const std::string message = absl::StrCat(
      "etcd at ", connection_->name.ToString(), ": ",
      absl::IsDeadlineExceeded(status) ? "it does not answer"
                                       : Printable(status.message()));
  // The member is busy or unreachable. etcd reports some timeouts as UNKNOWN.
  if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
      absl::IsCancelled(status) || absl::IsUnknown(status) ||
      absl::StrContains(status.message(), "too many requests")) {
    connection_.reset();
    return absl::UnavailableError(message);
  }
  return absl::Status(status.code(), message);
}

absl::StatusOr<Etcd::TransactionReply> EtcdClient::Transact(
    const Etcd::Transaction& transaction, absl::Duration limit) {
  return Call<Etcd::TransactionReply>("KV/Txn", transaction, limit);
}

absl::Status EtcdClient::Compact(int64_t revision, absl::Duration limit) {
  Etcd::Compaction request;
  request.set_revision(revision);
  return Call<Etcd::Reply>("KV/Compact", request, limit).status();
}

absl::StatusOr<int64_t> EtcdClient::Grant(absl::Duration length,
                                          absl::Duration limit) {
  Etcd::LeaseGrant request;
  request.set_seconds(absl::ToInt64Seconds(length));
  MUSTER_ASSIGN_OR_RETURN(
      const auto reply,
      Call<Etcd::LeaseReply>("Lease/LeaseGrant", request, limit));
  return reply.id();
}

absl::StatusOr<bool> EtcdClient::Renew(int64_t lease, absl::Duration limit) {
  Etcd::Lease request;
  request.set_id(lease);
  // On the wire, a stream of one message each way is a unary call.
  MUSTER_ASSIGN_OR_RETURN(
      const auto reply,
      Call<Etcd::LeaseReply>("Lease/LeaseKeepAlive", request, limit));
  return reply.seconds() > 0;
}

absl::Status EtcdClient::Revoke(int64_t lease, absl::Duration limit) {
  Etcd::Lease request;
  request.set_id(lease);
  return Call<Etcd::Reply>("Lease/LeaseRevoke", request, limit).status();
}

void EtcdClient::Close() {
  absl::MutexLock lock(&mutex_);
  closed_ = true;
  if (open_ != nullptr) open_->TryCancel();
}

Etcd::Operation EtcdRead(std::string key) {
  Etcd::Operation operation;
  operation.mutable_read()->set_key(std::move(key));
  return operation;
}

Etcd::Operation EtcdPut(std::string key, std::string value, int64_t lease) {
  Etcd::Operation operation;
  operation.mutable_put()->set_key(std::move(key));
  operation.mutable_put()->set_value(std::move(value));
  operation.mutable_put()->set_lease(lease);
  return operation;
}

Etcd::Operation EtcdRemove(std::string key) {
  Etcd::Operation operation;
  operation.mutable_remove()->set_key(std::move(key));
  return operation;
}

Etcd::Range EtcdFolder(const std::string& folder) {
  Etcd::Range range;
  range.set_key(folder);
  range.set_end(folder);
  ++range.mutable_end()->back();
  return range;
}

Etcd::Condition CreatedAt(std::string key, int64_t revision) {
  Etcd::Condition condition;
  condition.set_property(Etcd::Condition::PROPERTY_CREATE_REVISION);
  condition.set_key(std::move(key));
  condition.set_create_revision(revision);
  return condition;
}

const Etcd::Entry& EntryAt(const Etcd::TransactionReply& reply, int index) {
  return index < reply.results_size() &&
                 !reply.results(index).read().entries().empty()
             ? reply.results(index).read().entries(0)
             : Etcd::Entry::default_instance();
}

}  // namespace muster
