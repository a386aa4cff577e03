#ifndef MUSTER_SERVER_COORDINATOR_REPLICATION_ELECTION_H_
#define MUSTER_SERVER_COORDINATOR_REPLICATION_ELECTION_H_

#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "muster/wire/v1/storage.pb.h"
#include "server/coordinator/storage/etcd/term.h"

namespace muster {

// Takes part in the leader election on behalf of one replica. It polls etcd
// instead of watching it, so it does not depend on etcd's history. Not
// thread-safe.
class Election {
 public:
  // Neither field is set while there is no leader.
  struct Outcome {
    // Set if this replica has just won.
    std::unique_ptr<Term> term;
    // Set if another replica is the leader.
    std::optional<wire::v1::Leader> leader;
  };

  explicit Election(EtcdOptions options)
      : options_(std::move(options)),
        keys_{options_.prefix},
        client_(options_) {}
  // Gives up the leadership, so that another replica can take over immediately.
  ~Election() { Resign(); }

  // Looks up the leader. If there is none, tries to make `self` the leader.
  // This replica's previous term must have ended. Returns FAILED_PRECONDITION
  // if this release cannot read the stored state.
  absl::StatusOr<Outcome> Poll(absl::FunctionRef<wire::v1::Leader()> self);

 private:
  absl::StatusOr<Outcome> Campaign(const wire::v1::Leader& self,
                                   const Etcd::Entry& format);
  void Resign();

  const EtcdOptions options_;
  const EtcdKeys keys_;
  EtcdClient client_;
  // The etcd lease from this replica's last attempt to become leader, or 0.
  int64_t lease_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_REPLICATION_ELECTION_H_
