#ifndef MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_CLIENT_H_
#define MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_CLIENT_H_

#include <optional>
#include <string>

#include "absl/synchronization/mutex.h"
#include "muster/wire/v1/etcd.pb.h"
#include "rpc/endpoints.h"
#include "server/coordinator/storage/etcd/options.h"

namespace muster {

using Etcd = wire::v1::Etcd;

// A minimal etcd client, which never retries a call. After UNAVAILABLE the
// call's outcome is unknown, and the next call is sent to another member of
// etcd. Only Close() is thread-safe.
class EtcdClient {
 public:
  // Pings are off, because etcd closes connections that ping frequently.
  explicit EtcdClient(const EtcdOptions& options)
      : members_(options.members, {.tls = options.tls}, /*pings=*/false) {}

  absl::StatusOr<Etcd::TransactionReply> Transact(
      const Etcd::Transaction& transaction, absl::Duration limit);
  absl::Status Compact(int64_t revision, absl::Duration limit);

  // Returns the lease's id.
  absl::StatusOr<int64_t> Grant(absl::Duration length, absl::Duration limit);
  // Returns false if the lease has ended.
  absl::StatusOr<bool> Renew(int64_t lease, absl::Duration limit);
  absl::Status Revoke(int64_t lease, absl::Duration limit);

  // Ends the call that is under way, and fails later ones.
  void Close();

 private:
  template <typename Reply>
  absl::StatusOr<Reply> Call(const char* method,
                             const google::protobuf::Message& request,
                             absl::Duration limit);

  Endpoints members_;
  std::optional<Endpoints::Connection> connection_;

  absl::Mutex mutex_;
  grpc::ClientContext* open_ ABSL_GUARDED_BY(mutex_) = nullptr;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

Etcd::Operation EtcdRead(std::string key);
Etcd::Operation EtcdPut(std::string key, std::string value, int64_t lease = 0);
Etcd::Operation EtcdRemove(std::string key);
// Returns the range of all keys that start with `folder`, which must end in a
// slash.
Etcd::Range EtcdFolder(const std::string& folder);
Etcd::Condition CreatedAt(std::string key, int64_t revision);

// Returns the entry that the transaction's read at `index` found, or an empty
// entry.
const Etcd::Entry& EntryAt(const Etcd::TransactionReply& reply, int index);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_CLIENT_H_
