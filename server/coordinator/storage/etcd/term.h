#ifndef MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_TERM_H_
#define MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_TERM_H_

#include <string>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "server/coordinator/storage/etcd/client.h"
#include "server/coordinator/storage/etcd/keys.h"

namespace muster {

// One replica's time as the leader. It renews the lease, and is the fence: etcd
// carries out its transactions only while the leader's key is the one that this
// term has made. No clock is trusted for that. Thread-safe, but for Read(),
// Write() and revision(), which come one at a time.
class Term {
 public:
  // The lease holds the leader's key, which was made at `revision` along with
  // `last_write`.
  Term(const EtcdOptions& options, int64_t lease, int64_t revision,
       std::string last_write);
  ~Term();

  // Both try again until etcd answers or the term ends, and take effect once.
  // Write() adds one operation of its own.
  absl::StatusOr<Etcd::TransactionReply> Read(Etcd::Transaction reads);
  absl::Status Write(Etcd::Transaction writes);

  // etcd's revision as of the latest of those calls.
  int64_t revision() const { return revision_; }

  // Fails the calls that are under way, and all later ones. The first reason
  // counts.
  void End(const absl::Status& reason);
  // The same, if the lease has not been renewed in time.
  void EndIfCutOff();
  // Returns why it has ended, or OK after `limit`.
  absl::Status AwaitEnd(absl::Duration limit) const;

  const EtcdOptions& options() const { return options_; }

 private:
  absl::StatusOr<Etcd::TransactionReply> Insist(
      const Etcd::Transaction& transaction);
  absl::Status Deposed();
  void KeepLease(int64_t lease);

  const EtcdOptions options_;
  const EtcdKeys keys_;
  const int64_t fence_;
  EtcdClient client_;
  EtcdClient renewer_;

  std::string last_write_;
  // The id of a write that was refused, and may have happened all the same.
  std::string doubtful_write_;
  int64_t revision_;

  mutable absl::Mutex mutex_;
  absl::Status end_ ABSL_GUARDED_BY(mutex_);
  absl::Time renewed_ ABSL_GUARDED_BY(mutex_);
  absl::Status trouble_ ABSL_GUARDED_BY(mutex_);
  std::thread keeper_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_TERM_H_
