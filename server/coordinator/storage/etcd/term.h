#ifndef MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_TERM_H_
#define MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_TERM_H_

#include <string>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "server/coordinator/storage/etcd/client.h"
#include "server/coordinator/storage/etcd/keys.h"

namespace muster {

// One period during which a replica is the leader.
//
// A Term renews the leader's lease in etcd. It also fences off former leaders:
// etcd executes the term's transactions only while the leader key is still the
// one that this term created. This does not depend on any clock.
//
// Thread-safe, except that Read(), Write() and revision() must be called one at
// a time.
class Term {
 public:
  // `lease` is the lease of the leader key. That key was created at `revision`,
  // by the transaction whose id is `last_write`.
  Term(const EtcdOptions& options, int64_t lease, int64_t revision,
       std::string last_write);
  ~Term();

  // Both retry until etcd answers or the term ends, and take effect only once.
  // Write() adds one operation of its own.
  absl::StatusOr<Etcd::TransactionReply> Read(Etcd::Transaction reads);
  absl::Status Write(Etcd::Transaction writes);

  // etcd's revision at the latest Read() or Write().
  int64_t revision() const { return revision_; }

  // Ends the term, which fails all current and later calls. Only the first
  // reason is kept.
  void End(const absl::Status& reason);
  // Ends the term if the lease has not been renewed in time.
  void EndIfCutOff();
  // Waits for the term to end and returns the reason. Returns OK if the term is
  // still running after `limit`.
  absl::Status AwaitEnd(absl::Duration limit) const;

  const EtcdOptions& options() const { return options_; }

 private:
  absl::StatusOr<Etcd::TransactionReply> TransactWithRetry(
      const Etcd::Transaction& transaction);
  absl::Status Deposed();
  void KeepLease(int64_t lease);

  const EtcdOptions options_;
  const EtcdKeys keys_;
  const int64_t fence_;
  EtcdClient client_;
  EtcdClient renewer_;

  std::string last_write_;
  // The id of a write that returned an error, but may still have taken effect.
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
