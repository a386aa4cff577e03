#ifndef MUSTER_SERVER_COORDINATOR_REPLICATION_ELECTION_H_
#define MUSTER_SERVER_COORDINATOR_REPLICATION_ELECTION_H_

#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "muster/wire/v1/storage.pb.h"
#include "server/coordinator/storage/etcd/term.h"

namespace muster {

// One replica's part in choosing the leader. It asks and does not watch, so it
// needs none of etcd's history. One thread at a time.
class Election {
 public:
  // Neither is set while nobody leads.
  struct Outcome {
    // If this replica has just won.
    std::unique_ptr<Term> term;
    // If another one leads.
    std::optional<wire::v1::Leader> leader;
  };

  explicit Election(EtcdOptions options)
      : options_(std::move(options)),
        keys_{options_.prefix},
        client_(options_) {}
  // Hands over at once.
  ~Election() { Resign(); }

  // Finds the leader, and stands as `self` if there is none. The last term must
  // be over. FAILED_PRECONDITION is for state that this release cannot read.
  absl::StatusOr<Outcome> Poll(absl::FunctionRef<wire::v1::Leader()> self);

 private:
  absl::StatusOr<Outcome> Stand(const wire::v1::Leader& self,
                                const Etcd::Entry& format);
  void Resign();

  const EtcdOptions options_;
  const EtcdKeys keys_;
  EtcdClient client_;
  // That of its last candidacy, or 0.
  int64_t lease_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_REPLICATION_ELECTION_H_
