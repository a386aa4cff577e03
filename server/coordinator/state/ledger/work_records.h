#ifndef MUSTER_SERVER_COORDINATOR_STATE_LEDGER_WORK_RECORDS_H_
#define MUSTER_SERVER_COORDINATOR_STATE_LEDGER_WORK_RECORDS_H_

#include <map>
#include <set>
#include <string>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "muster/v1/ledger.pb.h"

namespace muster {

// About what an entry of the ledger takes in memory beyond its encoded size.
inline constexpr int64_t kEntryOverhead = 768;

// The works of one job that the ledger has in detail.
class WorkRecords {
 public:
  // Generation id, rank, and a number that is unique among that rank's works.
  using Key = std::tuple<std::string, int, int64_t>;
  static Key KeyOf(const v1::WorkRecord& work);

  // By revision.
  const std::map<int64_t, v1::WorkRecord>& all() const { return works_; }
  int64_t bytes() const { return bytes_; }
  // These two are null if there is none.
  const v1::WorkRecord* Find(const Key& key) const;
  const v1::WorkRecord* LastOf(const std::string& top_group,
                               int top_rank) const;

  // Takes the next revision, unless the work is known to be as far already.
  void Put(const v1::WorkRecord& work, const std::string& top_group,
           int64_t& revision);
  void Drop(const Key& key);
  // Drops the oldest works until they fit. Those that have failed, are pending
  // or are the last of their rank stay while they are less than half of all.
  void Trim(int64_t bytes);

 private:
  std::map<int64_t, v1::WorkRecord> works_;
  absl::flat_hash_map<Key, int64_t> revision_of_;
  absl::flat_hash_map<std::pair<std::string, int>, Key> last_;
  // The revisions of the works that go first.
  std::set<int64_t> expendable_;
  int64_t bytes_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_LEDGER_WORK_RECORDS_H_
