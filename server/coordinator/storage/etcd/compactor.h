#ifndef MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_COMPACTOR_H_
#define MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_COMPACTOR_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "server/coordinator/storage/etcd/client.h"

namespace muster {

// Drops etcd's history, which would otherwise grow until etcd is full.
//
// etcd can only compact all of its keys at once, and other programs may depend
// on their history. So by default it compacts only an etcd that holds nothing
// but the keys of Muster's coordinators, under whatever prefixes. Whenever it
// does not compact, it logs why and what to do.
//
// Only counts() is thread-safe.
class Compactor {
 public:
  struct Counts {
    std::atomic<int64_t> done = 0;
    // Attempts that were skipped because etcd holds the keys of other programs.
    std::atomic<int64_t> skipped = 0;
    std::atomic<int64_t> failed = 0;
  };

  explicit Compactor(const EtcdOptions& options);

  // Call this after each write, with its size and etcd's revision after it. The
  // first call compacts, so that any problem shows up early. Later calls
  // compact every 64 MiB or 5 minutes, and keep the history since the previous
  // attempt.
  void NoteWrite(size_t bytes, int64_t revision);

  const Counts& counts() const { return counts_; }

 private:
  absl::Status Compact(int64_t revision);
  void NoteFailure(const absl::Status& error);
  // Returns a key that belongs to no coordinator, if there is one.
  absl::StatusOr<std::optional<std::string>> FindForeignKey();
  // Returns the first key from `start` to before `end`, or an empty string.
  absl::StatusOr<std::string> FirstKey(const std::string& start,
                                       const std::string& end);
  void AddCoordinator(const std::string& prefix);
  void Warn(const std::string& message);

  const EtcdCompaction policy_;
  EtcdClient client_;
  // The ranges of keys that are known to be Muster's, as start and end.
  std::map<std::string, std::string> own_ranges_;

  // etcd's revision at the last attempt.
  int64_t revision_ = 0;
  size_t bytes_since_ = 0;
  absl::Time next_attempt_ = absl::InfinitePast();

  std::string last_warning_;
  absl::Time next_warning_ = absl::InfinitePast();
  Counts counts_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_COMPACTOR_H_
